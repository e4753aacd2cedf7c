//! Prompts, commit messages and pull request texts, from Jinja templates.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::error::{Code, Problem};
use crate::job::Job;

/// bd leaves empty fields out. These are filled in, so that only a misspelt name is an error.
const BEAD_TEXTS: [&str; 6] =
    ["title", "description", "design", "acceptance_criteria", "notes", "issue_type"];

/// Checks a template's syntax.
pub fn check(source: &str) -> Result<(), String> {
    engine().map_err(explain)?.template_from_str(source).map_err(explain)?;
    Ok(())
}

/// Fills in a template with the job's keys, and `summary` for the agent's closing message.
///
/// Values are inserted once, and are never read as templates themselves.
pub fn render(setting: &str, source: &str, job: &Job) -> Result<String, Problem> {
    let failed = |why| Code::TemplateFailed.error(format!("the template {setting} failed: {why}"));
    let mut context: Value =
        serde_json::from_str(&job.to_string()).map_err(|error| failed(error.to_string()))?;
    for field in BEAD_TEXTS {
        context["bead"][field] = context["bead"][field].as_str().unwrap_or("").into();
    }
    if context["bead"]["labels"].is_null() {
        context["bead"]["labels"] = json!([]);
    }
    context["summary"] = context["exit"]["summary"].as_str().unwrap_or("").into();
    let rendered = engine().and_then(|engine| engine.render_str(source, Serde(&context)));
    rendered.map_err(|error| failed(explain(error)))
}

fn engine<'source>() -> Result<Environment<'source>, minijinja::Error> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    Ok(engine)
}

fn explain(error: minijinja::Error) -> String {
    let what = match error.detail() {
        Some(detail) => detail.to_owned(),
        None => error.kind().to_string(),
    };
    format!("{what}, on its line {}", error.line().unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bead_text_is_never_a_template() {
        let job = Job::parse(r#"{"id":"a-1","title":"{{ 7*7 }} <b> {% x %}"}"#).unwrap();
        let text = render("t", "{{ bead.title }}|{{ bead.notes }}|{{ summary }}", &job);
        assert_eq!(text.unwrap(), "{{ 7*7 }} <b> {% x %}||");
    }

    #[test]
    fn a_misspelt_name_is_an_error_with_its_line() {
        let job = Job::parse(r#"{"id":"a-1"}"#).unwrap();
        let problem = render("land.title", "\n{{ bead.titel }}", &job).unwrap_err();
        assert!(problem.message.contains("land.title") && problem.message.contains("line 2"));
    }
}
