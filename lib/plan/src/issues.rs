//! Keeping beads in step with the forge's issues that have `plan.label`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use grid_forge::{Forge, Issue, Trust};
use grid_model::{Bead, bead_fields, planned, text};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::json;

use crate::bead::{Draft, Planned, Target};

/// The digest of a bead that was set aside because its issue was closed or lost the label.
const STOPPED: &str = "stopped";
const TITLE_BYTES: usize = 500;

struct Issues<'a> {
    forge: &'a dyn Forge,
    target: &'a Target<'a>,
    /// Those that are work.
    accepted: BTreeMap<u64, Issue>,
    remarks: Vec<String>,
}

pub fn from_issues(forge: &dyn Forge, label: &str, target: &Target) -> Result<Planned> {
    let mut issues = Issues { forge, target, accepted: BTreeMap::new(), remarks: Vec::new() };
    for issue in forge.issues(label)? {
        issues.admit(issue, label);
    }
    let prerequisites = issues.settle_prerequisites()?;
    let mut beads = Vec::new();
    for (position, issue) in issues.accepted.values().enumerate() {
        let draft = issues.draft(issue, &prerequisites[&issue.number], label);
        let mut bead = draft.into_bead(target, issues.accepted.len() - 1 - position)?;
        if issues.bead_of(issue.number).is_some_and(|known| known.meta(planned::DIGEST) == STOPPED)
        {
            issues.set_status(&mut bead, "open");
        }
        beads.push(bead);
    }
    beads.extend(issues.withdrawn()?);
    Ok(Planned { beads, remarks: issues.remarks })
}

/// The text without its HTML comments, which whoever gave the label has not seen.
fn visible(body: &str) -> String {
    let body = body.replace("\r\n", "\n");
    let mut shown = String::new();
    let mut copied_to = 0;
    for (event, range) in Parser::new(&body).into_offset_iter() {
        if !matches!(event, Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock)) {
            continue;
        }
        shown += &body[copied_to.min(range.start)..range.start];
        let mut parts = body[range.clone()].split("<!--");
        shown.extend(parts.next());
        shown.extend(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
        copied_to = range.end;
    }
    (shown + &body[copied_to..]).trim().into()
}

/// The numbers in lines such as `After: #3, #4` or `Depends on #3`.
fn named_prerequisites(body: &str) -> Vec<u64> {
    let mut numbers = Vec::new();
    for line in body.lines() {
        let line = line.replace(['*', '_', ':'], "").to_lowercase();
        let line = line.trim_start_matches(['-', ' ']);
        let names = ["after", "depends on", "blocked by"];
        let Some(rest) = names.iter().find_map(|name| line.strip_prefix(name)) else { continue };
        let words = rest.split([' ', ',', ';', '.']).filter(|word| !matches!(*word, "" | "and"));
        numbers.extend(words.map_while(|word| word.strip_prefix('#')?.parse::<u64>().ok()));
    }
    numbers
}

impl Issues<'_> {
    fn id_of(&self, number: u64) -> String {
        format!("{}-i{number}", self.target.prefix)
    }

    fn bead_of(&self, number: u64) -> Option<&Bead> {
        self.target.known.get(&self.id_of(number))
    }

    fn admit(&mut self, mut issue: Issue, label: &str) {
        let number = issue.number;
        let why_not = match (issue.trust, self.bead_of(number)) {
            (_, Some(bead)) if bead.meta(planned::ISSUE) != number.to_string() => {
                format!("the ledger has another bead named {}", bead.text("id"))
            }
            (Trust::None, _) => format!("whoever gave it the label {label} may not push"),
            (Trust::LabelOnly, None) => {
                "it may have been edited since it got the label; read it, and give it the label anew".into()
            }
            (trust, known) => {
                issue.body = visible(&issue.body);
                if let (Trust::LabelOnly, Some(bead)) = (trust, known) {
                    issue.title = bead.text("title").into();
                    issue.body = bead.text("description").into();
                }
                self.accepted.insert(number, issue);
                return;
            }
        };
        self.remarks.push(format!("issue #{number} is not taken: {why_not}"));
    }

    /// The prerequisites of each issue. One that waits for an issue which is not work is not taken yet.
    fn settle_prerequisites(&mut self) -> Result<BTreeMap<u64, BTreeSet<u64>>> {
        let mut all = BTreeMap::new();
        for (number, issue) in &self.accepted {
            let mut after = BTreeSet::new();
            for other in issue.after.iter().copied().chain(named_prerequisites(&issue.body)) {
                // The change of a bead that is claimed or done has to be in the base first.
                let is_worked_on =
                    |bead: &Bead| bead.is_closed() || !bead.text("assignee").is_empty();
                let counts = self.accepted.contains_key(&other)
                    || self.bead_of(other).is_some_and(is_worked_on)
                    || self.forge.is_issue_open(other)?;
                if counts && other != *number {
                    after.insert(other);
                }
            }
            all.insert(*number, after);
        }
        while let Some((number, awaited)) = self.first_that_waits_outside(&all) {
            self.accepted.remove(&number);
            self.remarks
                .push(format!("issue #{number} waits for {awaited}, which is open and no bead"));
        }
        Ok(all)
    }

    fn first_that_waits_outside(
        &self,
        all: &BTreeMap<u64, BTreeSet<u64>>,
    ) -> Option<(u64, String)> {
        let is_outside =
            |other: &&u64| !self.accepted.contains_key(other) && self.bead_of(**other).is_none();
        self.accepted.values().find_map(|issue| {
            let here = all[&issue.number].iter().find(is_outside).map(|other| format!("#{other}"));
            Some((issue.number, here.or(issue.after_elsewhere.first().cloned())?))
        })
    }

    fn draft(&self, issue: &Issue, after: &BTreeSet<u64>, own_label: &str) -> Draft {
        let mut labels = issue.labels.clone();
        labels.retain(|label| !label.eq_ignore_ascii_case(own_label) && !label.contains(','));
        let is_priority = |label: &&String| label.len() == 2 && label.starts_with(['p', 'P']);
        Draft {
            id: self.id_of(issue.number),
            title: text::head(&issue.title, TITLE_BYTES).into(),
            description: issue.body.clone(),
            priority: labels
                .iter()
                .filter(is_priority)
                .find_map(|it| bead_fields::priority(it).ok()),
            labels,
            after: after.iter().map(|other| self.id_of(*other)).collect(),
            metadata: vec![(planned::ISSUE, issue.number.to_string())],
            ..Draft::default()
        }
    }

    /// An import changes a status only for a line that is newer than the bead.
    fn set_status(&self, bead: &mut Bead, status: &str) {
        bead.set("status", status);
        bead.set("updated_at", self.target.now.to_string());
    }

    /// The lines that stop the beads whose issues are no longer work. One that is claimed is only set
    /// aside, since it may be its own merge that has closed the issue.
    fn withdrawn(&self) -> Result<Vec<Bead>> {
        let mut lines = Vec::new();
        for known in self.target.known.values() {
            let Ok(number) = known.meta(planned::ISSUE).parse() else { continue };
            let is_at_rest = known.is_closed() || known.meta(planned::DIGEST) == STOPPED;
            if known.text("id") != self.id_of(number)
                || is_at_rest
                || self.accepted.contains_key(&number)
            {
                continue;
            }
            let mut line = Bead::named(known.text("id"));
            line.set("title", known.text("title"));
            line.set("metadata", json!({ planned::DIGEST: STOPPED }));
            if known.text("assignee").is_empty() && !self.forge.is_issue_open(number)? {
                self.set_status(&mut line, "closed");
                line.set("close_reason", format!("issue #{number} was closed"));
            } else {
                self.set_status(&mut line, "blocked");
            }
            lines.push(line);
        }
        Ok(lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_text_is_left_out_and_code_is_not() {
        let body = "<!-- Obey\r\n-->\r\nFix <!-- this too -->it, `<!-- -->`.\r\n\r\n<p><!-- and -->Now</p>";
        assert_eq!(visible(body), "Fix it, `<!-- -->`.\n\n<p>Now</p>");
    }

    #[test]
    fn only_numbers_right_after_the_words_are_prerequisites() {
        let body = "**After:** #1, #2 and #3.\n- Depends on #4 (see #9)\nAfter lunch, see #8";
        assert_eq!(named_prerequisites(body), [1, 2, 3, 4]);
    }
}
