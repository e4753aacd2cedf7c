//! The commit message, and the pull request's title and body.

use anyhow::Result;
use grid_git::Landing;
use grid_model::settings::Template;
use grid_model::{Job, forge_text, template, text};
use grid_station::Station;

const TITLE: &str = "{{ bead.title ~ ' (' ~ bead.id ~ ')' if bead.title else bead.id }}";
const MESSAGE: &str = "{{ bead.title or 'Work on ' ~ bead.id }}\n\nBead: {{ bead.id }}\n";
const BODY: &str = "{% if summary %}\n{{ summary }}\n\n{% endif %}\nBead: {{ bead.id }}\n";

/// GitHub's limits.
const TITLE_BYTES: usize = 256;
const BODY_BYTES: usize = 65_000;

pub(super) struct Texts {
    pub(super) commit_message: String,
    pub(super) title: String,
    pub(super) body: String,
}

impl Texts {
    /// What a template itself says keeps its effect on the forge. What it inserts has none.
    pub(super) fn render(station: &Station, job: &Job, git: &Landing) -> Result<Self> {
        let render = |name, setting: &Option<Template>, default| -> Result<String> {
            let source = setting.as_deref().unwrap_or(default);
            // A secret is masked first, since a break within it would hide it from the search.
            let clean =
                |value: &str| forge_text::defused_value(&git.masked(&text::inert(value)), source);
            Ok(git.masked(&text::inert(&template::render_with(name, source, job, clean)?)))
        };
        let settings = &station.settings.land;
        let title = text::one_line(&render("land.title", &settings.title, TITLE)?);
        let body = render("land.body", &settings.body, BODY)?;
        Ok(Self {
            commit_message: render("land.commit_message", &settings.commit_message, MESSAGE)?,
            title: text::head(&title, TITLE_BYTES).into(),
            body: text::head(&body, BODY_BYTES).into(),
        })
    }
}
