//! The prompt that an agent gets for a job.

use anyhow::{Result, bail};
use grid_model::{Code, Job, template};
use grid_station::Station;
use serde_json::Value;

const DEFAULT_TEMPLATE: &str = include_str!("prompt.md");

/// What an agent is told of its limits, whatever the template says.
pub const SANDBOX_PROMPT: &str = include_str!("sandbox_prompt.md");

/// Renders the prompt for a job, from the repository's template or the default one.
pub fn prompt(station: &Station, job: &Job) -> Result<String> {
    let mut prompt = template::render("agent.prompt", &prompt_template(station)?, job)?;
    if station.settings.agent.prompt.is_none()
        && let Ok(place) = station.place(&job.bead()?)
        && let Some(form) = station.pull_request_template(&place.substation.repository)?
    {
        prompt += "\nWrite that summary in this repository's form for pull requests, without its comments:\n\n";
        prompt.extend(form.lines().map(|line| format!("> {line}\n")));
    }
    // The evidence is added whatever the template says, since no round can be done without it.
    if let Some(round) = job.key::<Value>("round")
        && let Some(evidence) = round["evidence"].as_str()
    {
        prompt = format!("{}\n\n{evidence}", prompt.trim_end());
    }
    if !prompt.ends_with('\n') {
        prompt.push('\n');
    }
    Ok(prompt)
}

/// The template of every prompt, checked as far as that can be done without a job.
pub fn prompt_template(station: &Station) -> Result<String> {
    let source = read_template(station)?;
    if source.trim().is_empty() {
        bail!(Code::TemplateFailed.error("the file that agent.prompt names is empty"));
    }
    template::check(&source).map_err(|why| {
        Code::TemplateFailed.error(format!("the template agent.prompt has a mistake: {why}"))
    })?;
    Ok(source)
}

/// The template comes from the root checkout, since an agent could edit its worktree's copy.
fn read_template(station: &Station) -> Result<String> {
    let Some(file) = &station.settings.agent.prompt else { return Ok(DEFAULT_TEMPLATE.into()) };
    let failed = |why: String| {
        Code::TemplateFailed.error(why).hint("agent.prompt names a file, from the root checkout")
    };
    match station.read_own_file(&station.repository, file) {
        Ok(Some(template)) => Ok(template),
        Ok(None) => Err(failed(format!("there is no file {}", file.display())).into()),
        Err(error) => Err(failed(format!("{error:#}")).into()),
    }
}
