//! The lines of a section that say something to grid, such as `After: Add the table`.

use grid_model::{Problem, bead_fields};

use crate::outline::{Line, refusal};

#[derive(Default)]
pub(crate) struct Fields {
    pub(crate) description: String,
    pub(crate) acceptance_criteria: String,
    pub(crate) priority: Option<u8>,
    pub(crate) labels: Vec<String>,
    /// Each text that names prerequisites, with its line.
    pub(crate) after: Vec<(usize, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    After,
    Priority,
    Labels,
    Acceptance,
}

fn name_of(written: &str) -> Option<Name> {
    match written.replace(['*', '_'], "").trim().to_lowercase().as_str() {
        "after" | "depends on" | "blocked by" => Some(Name::After),
        "priority" => Some(Name::Priority),
        "label" | "labels" => Some(Name::Labels),
        "acceptance" | "acceptance criteria" | "done when" => Some(Name::Acceptance),
        _ => None,
    }
}

/// The text of a list's item, if the line is one.
fn list_item(line: &str) -> Option<&str> {
    let (mark, rest) = line.trim_start().split_once([' ', '\t'])?;
    let is_numbered = mark.strip_suffix(['.', ')']).is_some_and(|it| it.parse::<u32>().is_ok());
    if is_numbered || ["-", "*", "+"].contains(&mark) { Some(rest.trim()) } else { None }
}

fn is_heading(line: &Line) -> bool {
    !line.is_literal && line.text.starts_with("###")
}

/// The name of the field that a line begins, and the rest of that line.
fn field_in<'a>(line: &Line<'a>) -> Option<(Name, &'a str)> {
    if line.is_literal {
        return None;
    }
    let text = list_item(line.text).unwrap_or(line.text).trim_start_matches('#');
    match text.split_once([':', '：']) {
        Some((name, value)) => {
            Some((name_of(name)?, value.trim_matches(['*', '_', ' ', '\t', '\\'])))
        }
        None if is_heading(line) || text.starts_with("**") => Some((name_of(text)?, "")),
        None => None,
    }
}

/// How many of the lines after a field's own belong to it.
fn continuation(name: Name, first: &Line, value: &str, rest: &[Line]) -> usize {
    let is_text = name == Name::Acceptance;
    if !is_text && !value.is_empty() {
        return 0;
    }
    let mut taken = 0;
    let mut has_value = !value.is_empty();
    for (index, line) in rest.iter().enumerate() {
        if field_in(line).is_some() || is_heading(line) || line.text.trim() == "---" {
            break;
        }
        if line.text.trim().is_empty() {
            continue;
        }
        let follows_directly = taken == index;
        let goes_on =
            is_text && (follows_directly || is_heading(first) || line.text.starts_with(' '));
        if has_value && !goes_on && list_item(line.text).is_none() {
            break;
        }
        has_value = true;
        taken = index + 1;
    }
    taken
}

impl Fields {
    pub(crate) fn read(mut lines: &[Line]) -> Result<Self, Problem> {
        let mut fields = Self::default();
        let mut description = Vec::new();
        while let [first, rest @ ..] = lines {
            lines = rest;
            let Some((name, value)) = field_in(first) else {
                let is_second_blank = first.text.is_empty() && description.last() == Some(&"");
                if !is_second_blank || first.is_literal {
                    description.push(first.text);
                }
                continue;
            };
            let more;
            (more, lines) = rest.split_at(continuation(name, first, value, rest));
            if name == Name::Acceptance {
                let all = [value].into_iter().chain(more.iter().map(|line| line.text));
                fields.acceptance_criteria +=
                    &format!("{}\n", Vec::from_iter(all).join("\n").trim());
                continue;
            }
            fields.take(name, first.number, value)?;
            for line in more {
                fields.take(name, line.number, list_item(line.text).unwrap_or(line.text).trim())?;
            }
        }
        let text = description.join("\n");
        let text = text.trim_end();
        fields.description =
            text.strip_suffix("---").unwrap_or(text).trim_matches('\n').trim_end().into();
        fields.acceptance_criteria.truncate(fields.acceptance_criteria.trim_end().len());
        Ok(fields)
    }

    fn take(&mut self, name: Name, line: usize, value: &str) -> Result<(), Problem> {
        let bare = |word: &str| word.trim_matches(['`', '*', '.', '[', ']', '"', ' ']).to_owned();
        if ["", "-", "–", "—", "none", "nothing", "n/a"]
            .contains(&bare(value).to_lowercase().as_str())
        {
            return Ok(());
        }
        match name {
            Name::After => self.after.push((line, value.into())),
            Name::Priority => {
                let priority = bead_fields::priority(&bare(value));
                let why = |why| refusal(line, format!("the priority cannot be {value:?}: {why}"));
                self.priority = Some(priority.map_err(why)?);
            }
            Name::Labels => {
                self.labels.extend(value.split([',', ';']).map(bare).filter(|it| !it.is_empty()));
            }
            Name::Acceptance => {}
        }
        Ok(())
    }
}
