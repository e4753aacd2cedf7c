//! The commit message, and the pull request's title and body.

use anyhow::Result;
use grid_model::settings::Template;
use grid_model::{Job, template, text};
use grid_station::Station;

const TITLE: &str = "{{ bead.title ~ ' (' ~ bead.id ~ ')' if bead.title else bead.id }}";
const MESSAGE: &str = "{{ bead.title or 'Work on ' ~ bead.id }}\n\nBead: {{ bead.id }}\n";
const BODY: &str = "{% if summary %}\n{{ summary }}\n\n{% endif %}\nBead: {{ bead.id }}\n";

/// GitHub's limits.
const TITLE_BYTES: usize = 256;
const BODY_BYTES: usize = 65_000;

pub(super) struct PullRequestText {
    pub(super) title: String,
    pub(super) body: String,
}

fn render(name: &str, setting: Option<&Template>, default: &str, job: &Job) -> Result<String> {
    let source = setting.map_or(default, |template| template);
    Ok(text::inert(&template::render(name, source, job)?))
}

pub(super) fn commit_message(station: &Station, job: &Job) -> Result<String> {
    render("land.commit_message", station.settings.land.commit_message.as_ref(), MESSAGE, job)
}

impl PullRequestText {
    pub(super) fn render(station: &Station, job: &Job) -> Result<Self> {
        let settings = &station.settings.land;
        let title = text::one_line(&render("land.title", settings.title.as_ref(), TITLE, job)?);
        let body = render("land.body", settings.body.as_ref(), BODY, job)?;
        Ok(Self {
            title: text::head(&title, TITLE_BYTES).into(),
            body: text::head(&body, BODY_BYTES).into(),
        })
    }
}
