//! The commit message, the pull request's title, and the part of its body that tells of the change.

use anyhow::Result;
use grid_model::report::Exit;
use grid_model::settings::Template;
use grid_model::{Bead, Job, forge_text, planned, template, text};
use grid_station::{Repository, Station};

use crate::talk::public_text::PublicText;

const TITLE: &str = "{{ bead.title ~ ' (' ~ bead.id ~ ')' if bead.title else bead.id }}";
const MESSAGE: &str = "{{ bead.title or 'Work on ' ~ bead.id }}\n\nBead: {{ bead.id }}\n";

/// GitHub's limit.
const TITLE_BYTES: usize = 256;
/// These leave room within GitHub's 65,536 characters for grid's own record, and for people.
const BODY_BYTES: usize = 50_000;
const DESCRIPTION_BYTES: usize = 24_000;
const TASK_BYTES: usize = 10_000;

pub(super) struct Texts {
    pub(super) commit_message: String,
    pub(super) title: String,
}

/// What a template itself says keeps its effect on the forge. What it inserts has none.
fn render(name: &str, source: &str, job: &Job, public: &PublicText) -> Result<String> {
    let clean = |value: &str| {
        // A secret is masked first, since a break within it would hide it from the search.
        let value = forge_text::defused_value(&public.masked(value), source);
        if name == "land.body" { forge_text::contained(&value) } else { value }
    };
    Ok(public.masked(&template::render_with(name, source, job, clean)?))
}

impl Texts {
    /// A broken template is found here, before anything is pushed.
    pub(super) fn render(station: &Station, job: &Job, public: &PublicText) -> Result<Self> {
        let settings = &station.settings.land;
        let render = |name, setting: &Option<Template>, default| {
            render(name, setting.as_deref().unwrap_or(default), job, public)
        };
        render("land.body", &settings.body, "")?;
        let title = text::one_line(&render("land.title", &settings.title, TITLE)?);
        Ok(Self {
            commit_message: render("land.commit_message", &settings.commit_message, MESSAGE)?,
            title: text::head(&title, TITLE_BYTES).into(),
        })
    }
}

/// `description` is the agent's account of the whole change.
pub(super) fn body(
    station: &Station,
    repository: &Repository,
    job: &Job,
    description: &str,
    public: &PublicText,
) -> Result<String> {
    let body = match &station.settings.land.body {
        Some(source) => {
            let mut job = job.clone();
            if !description.is_empty() {
                let exit = job.get::<Exit>()?.unwrap_or_default();
                job.set(&Exit { summary: Some(description.into()), ..exit });
            }
            render("land.body", source, &job, public)?
        }
        None => {
            let mut description = public.prose(description, DESCRIPTION_BYTES);
            if let Some(form) = station.pull_request_template(repository)? {
                description = in_form(&public.masked(&form), &description);
            }
            format!("{description}\n\n{}", task(&job.bead()?, public))
        }
    };
    Ok(format!("{}{}", text::head(body.trim(), BODY_BYTES), closing_line(&job.bead()?)))
}

/// What makes a merge close the issue that the bead came from, if it came from one.
pub(crate) fn closing_line(bead: &Bead) -> String {
    match bead.meta(planned::ISSUE).parse::<u64>() {
        Ok(number) => format!("\n\nCloses #{number}"),
        Err(_) => String::new(),
    }
}

fn task(bead: &Bead, public: &PublicText) -> String {
    let mut parts = Vec::new();
    for (heading, field) in
        [("What was asked", "description"), ("Acceptance criteria", "acceptance_criteria")]
    {
        let words = public.prose(bead.text(field), TASK_BYTES);
        if !words.is_empty() {
            parts.push(format!("## {heading}\n\n{words}"));
        }
    }
    parts.push(format!("Bead: {}", bead.text("id")));
    parts.join("\n\n")
}

/// An agent that has not filled in the repository's form gets its words put under the first heading.
fn in_form(form: &str, description: &str) -> String {
    let is_heading = |line: &&str| line.starts_with('#');
    let title_of = |line: &str| line.trim_matches(['#', '*', ' ']).to_lowercase();
    let written: Vec<String> = description.lines().map(title_of).collect();
    let mut landmarks = form.lines().filter(|line| is_heading(line) || line.contains("[ ]"));
    if landmarks.any(|line| {
        written.contains(&title_of(line))
            || written.contains(&title_of(&line.replace("[ ]", "[x]")))
    }) {
        return description.into();
    }
    match form.lines().find(is_heading) {
        Some(first) => form.replacen(first, &format!("{first}\n\n{description}\n"), 1),
        None => format!("{description}\n\n{form}"),
    }
}
