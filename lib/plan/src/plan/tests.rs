use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CLEAN: &str = "# Login\n\n## Add the table\nUsers need a table.\n\n## Hash, salt and store\n\n\
    ## Use the table\nAfter: Add the table, Hash, salt and store\nPriority: 1\nLabels: api, web\n\n\
    Read it at login.\n\nAcceptance criteria:\n- It works.\n- It is quick.\n";

fn read_over(plan: &str, earlier: &[Bead]) -> Result<Planned, Problem> {
    let known = &earlier.iter().map(|bead| (bead.text("id").into(), bead.clone())).collect();
    from_markdown(plan, "plan.md", &Target { prefix: "app", known, now: Default::default() })
}

fn read(plan: &str) -> Vec<Bead> {
    read_over(plan, &[]).unwrap().beads
}

#[test]
fn the_form_of_the_manual_gives_an_epic_and_its_beads() {
    let [epic, table, hash, last] = &read(CLEAN)[..] else { panic!("not four beads") };
    assert_eq!((epic.issue_type(), epic.text("title")), ("epic", "Login"));
    assert_eq!(Vec::from_iter(last.parents()), [epic.text("id")]);
    let after: HashSet<_> = last.prerequisites().collect();
    assert_eq!(after, HashSet::from([table.text("id"), hash.text("id")]));
    assert_eq!((last.priority(), Vec::from_iter(last.labels())), (1, vec!["api", "web"]));
    assert_eq!(last.text("description"), "Read it at login.");
    assert_eq!(last.text("acceptance_criteria"), "- It works.\n- It is quick.");
}

#[test]
fn a_plan_as_people_type_it_gives_the_same_beads() {
    let after = "After: Add the table, Hash, salt and store";
    for (clean, typed) in [
        ("\n", "\r\n"),
        (after, "**after:** add the TABLE; `Hash, salt and store`."),
        (after, "- **Depends on**: [Add the table](#add-the-table) and \"Hash, salt and store\""),
        (after, "After:\n\n* Add the table\n* Hash, salt and store"),
        (after, "After: Add the table  \nAFTER: Hash, salt and store"),
        ("Priority: 1\nLabels: api, web", "- priority: P1\n- __Labels:__ `web`, api"),
        ("Acceptance criteria:", "### Acceptance Criteria\n"),
        ("## Add the table", "## **Add the table** ##"),
        ("Users need a table.\n", "After: none\nUsers need a table.\n---\n"),
        ("# Login", "---\ntitle: x\n---\nLogin\n====="),
    ] {
        assert_eq!(read(&CLEAN.replace(clean, typed)), read(CLEAN), "{typed}");
    }
}

#[test]
fn code_and_quotes_say_nothing_to_grid() {
    let text =
        "```md\n## Not a bead\n\n\nAfter: nothing known\n```\n\n> After: lunch\n> ## Nor this";
    let [bead] = &read(&format!("## One\n{text}\n"))[..] else { panic!("not one bead") };
    assert_eq!(bead.text("description"), text);
}

#[test]
fn numbered_headings_can_be_named_with_or_without_their_numbers() {
    let beads = read("## 1. One\n## 2) Two\n## 3. Three\nAfter: one, 2\n");
    assert_eq!(beads[2].prerequisites().count(), 2);
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (plan, message) in [
        ("## A\n\nAfter: B, C\n## B", r#"line 3: no bead has the title or the id "C""#),
        ("# A\n## A\n# A\n## B", r#"line 3: line 1 has the title "A" too"#),
        ("## A\n## B\n## a.", r#"line 3: line 1 has the title "a." too"#),
        (
            "## A\nAfter: C\n## B\nAfter: A\n## C\nAfter: B",
            r#"line 2: there is a cycle: "A" waits for "C" waits for "B" waits for "A""#,
        ),
        ("# E\n## A\nAfter: E", "line 1: there is a cycle"),
        ("## A\nPriority: soon", "line 2: the priority cannot be"),
        ("## A\n##B", "line 2: a heading needs"),
        ("## A\n```\n## B", "line 2: this block of code is never closed"),
        ("# Only an epic", "it has no beads"),
    ] {
        let problem = read_over(plan, &[]).err().expect(plan);
        assert!(problem.message.starts_with(message), "{}", problem.message);
    }
}

#[test]
fn a_renamed_bead_or_epic_keeps_its_id_and_another_plan_in_the_file_gets_new_ones() {
    let ids = |beads: &[Bead]| Vec::from_iter(beads.iter().map(|bead| bead.text("id").to_owned()));
    let before = read(CLEAN);
    for (old, new) in [("Add the table", "Make the table"), ("# Login", "# Signing in")] {
        let edited = CLEAN.replace(old, new);
        let again = read_over(&edited, &before).unwrap();
        assert_eq!((ids(&again.beads), again.remarks), (ids(&before), vec![]));
        assert_eq!(ids(&read_over(&edited, &again.beads).unwrap().beads), ids(&before));
    }
    let other = read_over("# Logout\n## Add the table\n## Drop the cookie", &before).unwrap();
    assert!(ids(&other.beads).iter().all(|id| !ids(&before).contains(id)));
    let shorter = read_over("# Login\n## Add the table", &before).unwrap();
    assert_eq!(shorter.remarks.len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_plan_is_refused_or_gives_beads_that_keep_their_ids(
        plan in r"((# |## |### |> |- |After: |Acceptance:|```|---|<!--|)(A|B|é, C| and |\[A\]\(|)\n{1,2}){0,12}"
    ) {
        if let Ok(first) = read_over(&plan, &[]) {
            let ids: HashSet<_> = first.beads.iter().map(|bead| bead.text("id")).collect();
            prop_assert_eq!(ids.len(), first.beads.len());
            prop_assert_eq!(&read_over(&plan, &first.beads).unwrap().beads, &first.beads);
        }
    }
}

#[test]
fn a_new_heading_with_no_text_does_not_take_over_another_bead() {
    let earlier = read("## Log out\n## Mend the footer\n");
    let planned = read_over("## Log out\n## Upgrade the database\n", &earlier).unwrap();
    assert_ne!(planned.beads[1].text("id"), earlier[1].text("id"));
    assert!(planned.remarks[0].contains("no longer in the plan"), "{:?}", planned.remarks);
}

#[test]
fn a_closed_bead_that_is_edited_keeps_its_id_and_is_named() {
    let mut earlier = read("## Add teh table\nFor users.\n");
    earlier[0].set("status", "closed");
    assert!(read_over("## Add teh table\nFor users.\n", &earlier).unwrap().remarks.is_empty());
    for edited in ["## Add the table\nFor users.\n", "## Add teh table\nFor bills.\n"] {
        let planned = read_over(edited, &earlier).unwrap();
        assert_eq!(planned.beads[0].text("id"), earlier[0].text("id"));
        assert!(planned.remarks[0].contains("which is closed"), "{:?}", planned.remarks);
    }
}
