//! From a plan's sections to beads, with the ids that they got when it was last imported.

use std::collections::{HashMap, HashSet};

use grid_model::cycle::{describe_cycle, find_cycle};
use grid_model::{Bead, Code, Problem, derived_name, planned};

use crate::bead::{Draft, Planned, Target};
use crate::fields::Fields;
use crate::outline::{self, Section, refusal};
use crate::references::{Reference, Titles, key_of};

/// The limits of bd.
const TITLE_BYTES: usize = 500;
const LABEL_BYTES: usize = 255;
const ID_LENGTH: usize = 5;

struct Entry<'a> {
    section: &'a Section<'a>,
    fields: Fields,
    after: Vec<Reference>,
    /// The place of its epic among the entries.
    epic: Option<usize>,
}

/// `file` is the plan's name, by which it is known if it has no epic or that gets another title.
pub fn from_markdown(plan: &str, file: &str, target: &Target) -> Result<Planned, Problem> {
    let plan = plan.replace("\r\n", "\n").replace('\r', "\n");
    let sections = outline::sections(&plan)?;
    if sections.iter().all(|section| section.is_epic) {
        return Err(Code::BadInput
            .error("it has no beads")
            .hint("begin each with a `## ` heading"));
    }
    let entries = entries(&sections, target)?;
    ensure_no_cycle(&entries)?;

    let mut remarks = Vec::new();
    let names = name_all(&entries, file, target, &mut remarks);
    let mut beads = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        if let Some(known) = target.known.get(&names[position].id) {
            remarks.extend(remark_if_closed(entry, known));
        }
        beads.push(
            draft(entry, &entries, &names, position, file)
                .into_bead(target, entries.len() - 1 - position)?,
        );
    }
    Ok(Planned { beads, remarks })
}

/// An edit of a closed bead may be a correction, or a new task under an old heading.
fn remark_if_closed(entry: &Entry, known: &Bead) -> Option<String> {
    let title = &entry.section.title;
    let is_as_before = known.text("title") == title
        && known.text("description") == entry.fields.description
        && known.text("acceptance_criteria") == entry.fields.acceptance_criteria;
    if !known.is_closed() || is_as_before || entry.section.is_epic {
        return None;
    }
    Some(format!(
        "{title:?} is {}, which is closed, so nothing is done for it; a new task needs a title and \
         a text of its own",
        known.text("id")
    ))
}

fn entries<'a>(sections: &'a [Section], target: &Target) -> Result<Vec<Entry<'a>>, Problem> {
    let titles = Titles::of(sections, target.known)?;
    let mut entries = Vec::new();
    let mut latest_epic = None;
    for (index, section) in sections.iter().enumerate() {
        let fields = Fields::read(&section.lines)?;
        if section.title.len() > TITLE_BYTES {
            return Err(refusal(
                section.line,
                format!("the title is longer than {TITLE_BYTES} bytes"),
            ));
        }
        if fields.labels.iter().any(|label| label.len() > LABEL_BYTES) {
            return Err(refusal(
                section.line,
                format!("a label is longer than {LABEL_BYTES} bytes"),
            ));
        }
        let mut after = Vec::new();
        for (line, written) in &fields.after {
            after.extend(titles.resolve(*line, written)?);
        }
        let epic = if section.is_epic { None } else { latest_epic };
        if section.is_epic {
            latest_epic = Some(index);
        }
        entries.push(Entry { section, fields, after, epic });
    }
    Ok(entries)
}

/// An epic waits for its beads, and they wait for all that it comes after.
fn ensure_no_cycle(entries: &[Entry]) -> Result<(), Problem> {
    let awaited = |index: usize| {
        let entry = &entries[index];
        let inherited = entry.epic.iter().flat_map(|epic| &entries[*epic].after);
        let mut awaited = Vec::new();
        for reference in entry.after.iter().chain(inherited) {
            if let Reference::Section(other) = reference {
                awaited.push(*other);
            }
        }
        awaited
            .extend((index + 1..entries.len()).take_while(|it| entries[*it].epic == Some(index)));
        awaited
    };
    let Some(cycle) = find_cycle(0..entries.len(), awaited) else { return Ok(()) };
    let titles =
        Vec::from_iter(cycle.iter().map(|index| format!("{:?}", entries[*index].section.title)));
    let first = &entries[cycle[0]];
    let line = first.fields.after.first().map_or(first.section.line, |(line, _)| *line);
    Err(refusal(line, describe_cycle(&titles)))
}

/// A bead's id, and the plan that it belongs to.
#[derive(Clone, Default)]
struct Name {
    id: String,
    plan: String,
}

fn name_all(
    entries: &[Entry],
    file: &str,
    target: &Target,
    remarks: &mut Vec<String>,
) -> Vec<Name> {
    let mut earlier: HashMap<&str, Vec<&Bead>> = HashMap::new();
    for bead in target.known.values().filter(|bead| bead.meta("rig") == target.prefix) {
        earlier.entry(bead.meta(planned::PLAN)).or_default().push(bead);
    }
    let epic_of = |index: usize| {
        if entries[index].section.is_epic { Some(index) } else { entries[index].epic }
    };
    let all = Vec::from_iter(0..entries.len());
    let mut names = vec![Name::default(); entries.len()];
    let mut taken: HashSet<String> = HashSet::new();
    for members in all.chunk_by(|one, other| epic_of(*one) == epic_of(*other)) {
        let own = Vec::from_iter(members.iter().map(|index| &entries[*index]));
        let plan =
            epic_of(members[0]).map_or(file.into(), |epic| key_of(&entries[epic].section.title));
        let (plan, before) = match earlier.remove(plan.as_str()) {
            Some(before) => (plan, before),
            None => take_renamed_plan(&mut earlier, &own, file).unwrap_or((plan, Vec::new())),
        };
        let (ids, dropped) = match_with(&own, before);
        for ((index, entry), id) in members.iter().zip(own).zip(ids) {
            let id = id.unwrap_or_else(|| new_id(&plan, entry, target, &taken));
            taken.insert(id.clone());
            names[*index] = Name { id, plan: plan.clone() };
        }
        for bead in dropped.iter().filter(|bead| !bead.is_closed()) {
            let id = bead.text("id");
            let title = bead.text("title");
            remarks.push(format!(
                "{id}, {title:?}, is no longer in the plan; `grid beadw close {id}` drops it"
            ));
        }
    }
    names
}

/// An earlier plan in the same file is this one under another title if it is unfinished, and has most
/// of these beads.
fn take_renamed_plan<'a>(
    earlier: &mut HashMap<&'a str, Vec<&'a Bead>>,
    own: &[&Entry],
    file: &str,
) -> Option<(String, Vec<&'a Bead>)> {
    let beads = own.iter().filter(|entry| !entry.section.is_epic);
    let keys: HashSet<String> = beads.map(|entry| key_of(&entry.section.title)).collect();
    let is_same = |beads: &[&Bead]| {
        let shared = beads.iter().filter(|bead| keys.contains(&key_of(bead.text("title"))));
        beads.iter().any(|bead| bead.meta(planned::FILE) == file && !bead.is_closed())
            && 2 * shared.count() > keys.len()
    };
    let plan = *earlier.iter().filter(|(_, beads)| is_same(beads)).map(|(plan, _)| plan).min()?;
    Some((plan.into(), earlier.remove(plan)?))
}

/// The id that each entry had before, and the earlier beads that none has. An entry with a new title
/// is known by its text, if it has any.
fn match_with<'a>(
    own: &[&Entry],
    mut before: Vec<&'a Bead>,
) -> (Vec<Option<String>>, Vec<&'a Bead>) {
    before.sort_by_key(|bead| bead.text("id"));
    let key = |is_epic: bool, title: &str| if is_epic { String::new() } else { key_of(title) };
    let mut by_title: HashMap<String, &Bead> =
        before.iter().map(|it| (key(it.issue_type() == "epic", it.text("title")), *it)).collect();
    let mut found: Vec<Option<&Bead>> =
        own.iter().map(|it| by_title.remove(&key(it.section.is_epic, &it.section.title))).collect();

    let mut by_text: HashMap<&str, Vec<&Bead>> = HashMap::new();
    for bead in by_title.into_values() {
        by_text.entry(bead.text("description")).or_default().push(bead);
    }
    for (entry, found) in own.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
        if let Some(same) = by_text.get_mut(entry.fields.description.as_str())
            && same.len() == 1
            && !entry.fields.description.is_empty()
        {
            *found = same.pop();
        }
    }
    let mut dropped = Vec::from_iter(by_text.into_values().flatten());
    dropped.sort_by_key(|bead| bead.text("id"));
    (found.iter().map(|bead| bead.map(|bead| bead.text("id").into())).collect(), dropped)
}

fn new_id(plan: &str, entry: &Entry, target: &Target, taken: &HashSet<String>) -> String {
    let title = if entry.section.is_epic { String::new() } else { key_of(&entry.section.title) };
    let mut length = ID_LENGTH;
    loop {
        let id = format!(
            "{}-{}",
            target.prefix,
            derived_name(&[plan, &title, &length.to_string()], length)
        );
        if !taken.contains(&id) && !target.known.contains_key(&id) {
            return id;
        }
        length += 1;
    }
}

/// A bead has its epic's priority unless it has its own, and its epic's labels too.
fn draft(entry: &Entry, entries: &[Entry], names: &[Name], index: usize, file: &str) -> Draft {
    let epic = entry.epic.map(|epic| &entries[epic].fields);
    let mut labels = entry.fields.labels.clone();
    labels.extend(epic.iter().flat_map(|epic| epic.labels.clone()));
    labels.sort();
    labels.dedup();
    let id_of = |reference: &Reference| match reference {
        Reference::Section(other) => names[*other].id.clone(),
        Reference::Bead(id) => id.clone(),
    };
    let mut after = Vec::from_iter(entry.after.iter().map(id_of));
    after.sort();
    after.dedup();
    Draft {
        id: names[index].id.clone(),
        title: entry.section.title.clone(),
        description: entry.fields.description.clone(),
        acceptance_criteria: entry.fields.acceptance_criteria.clone(),
        is_epic: entry.section.is_epic,
        priority: entry.fields.priority.or(epic.and_then(|epic| epic.priority)),
        labels,
        after,
        parent: entry.epic.map(|epic| names[epic].id.clone()),
        metadata: vec![(planned::PLAN, names[index].plan.clone()), (planned::FILE, file.into())],
    }
}

#[cfg(test)]
mod tests;
