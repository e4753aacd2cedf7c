//! Prompts, commit messages and pull request texts, from Jinja templates.

use minijinja::ErrorKind::{UnknownFilter, UnknownFunction, UnknownMethod, UnknownTest};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Value, json};

use crate::error::{Code, Problem};
use crate::job::Job;
use crate::template_names;

/// bd leaves empty fields out. These are filled in, so that only a misspelt name is an error.
const BEAD_TEXTS: [&str; 6] =
    ["title", "description", "design", "acceptance_criteria", "notes", "issue_type"];

/// Finds the mistakes that show without a job: in the syntax, and in the names of values and filters.
pub fn check(source: &str) -> Result<(), String> {
    let mut engine = engine().map_err(explain)?;
    engine.set_undefined_behavior(UndefinedBehavior::Chainable);
    let template = engine.template_from_str(source).map_err(explain)?;
    template_names::check(source, template.undeclared_variables(true))?;

    // A filter or a method is looked up only when it is reached, so take the branches both ways.
    for text in ["", "text"] {
        let bead = Value::from_iter(BEAD_TEXTS.map(|field| (field, text)));
        if let Err(error) = template.render(Serde(&json!({ "bead": bead, "summary": text })))
            && matches!(error.kind(), UnknownFilter | UnknownTest | UnknownFunction | UnknownMethod)
        {
            return Err(explain(error));
        }
    }
    Ok(())
}

/// Fills in a template with the job's keys, and `summary` for the agent's closing message.
///
/// Values are inserted once, and are never read as templates themselves.
pub fn render(setting: &str, source: &str, job: &Job) -> Result<String, Problem> {
    render_with(setting, source, job, |text| text.into())
}

/// Like [`render`], with `clean` applied to each value that a person or an agent wrote freely.
pub fn render_with(
    setting: &str,
    source: &str,
    job: &Job,
    clean: impl Fn(&str) -> String,
) -> Result<String, Problem> {
    let failed = |why| Code::TemplateFailed.error(format!("the template {setting} failed: {why}"));
    let mut context = context_of(job).map_err(failed)?;
    let source = &source.replace("\r\n", "\n");
    for field in BEAD_TEXTS {
        context["bead"][field] = clean(context["bead"][field].as_str().unwrap_or("")).into();
    }
    for pointer in ["/exit/summary", "/exit/reason", "/exit/output_head", "/round/evidence"] {
        if let Some(Value::String(text)) = context.pointer_mut(pointer) {
            *text = clean(text);
        }
    }
    if context["bead"]["labels"].is_null() {
        context["bead"]["labels"] = json!([]);
    }
    context["summary"] = context["exit"]["summary"].as_str().unwrap_or("").into();
    let rendered = engine().and_then(|engine| engine.render_str(source, Serde(&context)));
    rendered.map_err(|error| failed(explain(error)))
}

/// The job's keys, with its bead in bd's form.
fn context_of(job: &Job) -> Result<Value, String> {
    let bead = job.bead().map_err(|problem| problem.message)?;
    if let Some(flaw) = bead.flaw() {
        return Err(format!("in its bead, {flaw}"));
    }
    let mut context: Value =
        serde_json::from_str(&job.to_string()).map_err(|error| error.to_string())?;
    context["bead"] = json!(bead);
    Ok(context)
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
    fn a_mistake_is_found_without_a_job_even_inside_a_condition() {
        for (source, says) in [
            ("\n{% if bead.descripton %}x{% endif %}", "line 2; did you mean `bead.description`"),
            ("{% if bead.acceptance %}x{% endif %}", "`bead.acceptance_criteria`"),
            ("{% if bead.Title %}x{% endif %}", "`bead.title`"),
            ("{% if bead.type == 'bug' %}x{% endif %}", "`bead.issue_type`"),
            ("{% if description %}x{% endif %}", "`bead.description`"),
            ("{% for label in baed.labels %}x{% endfor %}", "`bead`"),
            ("{{ sumary }}", "`summary`"),
            ("{{ 'x' if worktree.brnach }}", "`worktree.branch`"),
            ("{% if summary %}{{ summary | lowr }}{% endif %}", "lowr"),
            ("{{ bead.title.lower() }}", "lower"),
        ] {
            let why = check(source).expect_err(source);
            assert!(why.contains(says), "{why}");
        }
    }

    #[test]
    fn a_scripts_own_names_pass() {
        for source in [
            "{% if bead.external_ref %}{{ bead.metadata.rig }}{% endif %}{{ ticket.url }}",
            "{% if bead.note is defined %}{{ bead.note }}{% endif %}",
            "{% set title = bead.title %}{{ title | upper }}{{ bead.priority + 1 }}",
            "{% for n in range(2) %}{{ loop.index }}{% endfor %}{{ pr.url }}{{ exit.usage }}",
        ] {
            assert_eq!(check(source), Ok(()));
        }
    }

    #[test]
    fn a_template_sees_the_bead_in_bds_form_and_has_plain_line_ends() {
        let job = Job::parse(r#"{"id":"a-1","acceptance":["A","B"],"labels":"x"}"#).unwrap();
        let text = render("t", "{{ bead.acceptance_criteria }}\r\n{{ bead.labels[0] }}", &job);
        assert_eq!(text.unwrap(), "- A\n- B\nx");
    }

    #[test]
    fn a_misspelt_name_is_an_error_with_its_line() {
        let job = Job::parse(r#"{"id":"a-1"}"#).unwrap();
        let problem = render("land.title", "\n{{ bead.titel }}", &job).unwrap_err();
        assert!(problem.message.contains("land.title") && problem.message.contains("line 2"));
    }
}
