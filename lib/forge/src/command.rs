//! Any other forge, through a program of the user's. `docs/reference/forges.md` gives the exchange.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::pr::{Pr, PrState, Report};
use grid_model::{Code, Problem, text};
use grid_station::Station;
use grid_sys::Run;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::interface::{BaseChecks, Forge, Found, Proposal, Target, ThreadReply};
use crate::lacking;
use crate::rate_limit::RateLimited;
use crate::remote_url::without_login;

const PROTOCOL_VERSION: u64 = 1;
const MAX_MESSAGE_BYTES: usize = 2000;

/// The forge behind `land.forge_command`. The program is run once for each request.
pub(crate) struct CommandForge<'a> {
    station: &'a Station,
    program: Run,
    /// The remote's URL, with no login.
    remote: Option<String>,
}

#[derive(Serialize)]
struct Request<'a> {
    v: u64,
    op: &'a str,
    remote: Option<&'a str>,
    #[serde(flatten)]
    fields: Value,
}

#[derive(Deserialize)]
struct ErrorAnswer {
    error: Refusal,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    code: String,
    message: String,
    retry_after: Option<u64>,
}

#[derive(Deserialize)]
struct CheckAnswer {
    repository: String,
}

#[derive(Deserialize)]
struct OpenAnswer {
    number: u64,
    url: Option<String>,
}

#[derive(Deserialize)]
struct BodyAnswer {
    body: String,
}

#[derive(Deserialize)]
struct StacksAnswer {
    stacks: bool,
}

/// The answer to `find` and to `report`.
#[derive(Deserialize)]
struct ListAnswer {
    prs: Vec<ListedPr>,
}

/// This is not read as a [`Pr`], which would take a report that it cannot read for no report.
#[derive(Deserialize)]
struct ListedPr {
    number: u64,
    url: Option<String>,
    state: PrState,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(flatten)]
    report: Report,
}

impl ListedPr {
    fn into_found(self) -> Found {
        Found {
            pr: Pr { number: Some(self.number), url: self.url, state: self.state, report: None },
            head: self.report.head,
            base: self.report.base,
            labels: self.labels,
        }
    }

    fn into_pr(self) -> Pr {
        Pr {
            number: Some(self.number),
            url: self.url,
            state: self.state,
            report: Some(self.report),
        }
    }
}

impl Refusal {
    /// `name` is what messages call the request.
    fn into_error(self, name: &str) -> anyhow::Error {
        if self.code == "rate_limited" {
            return RateLimited { wait: self.retry_after.map(Duration::from_secs) }.into();
        }
        let code = if self.code == "auth" { Code::ForgeAuth } else { Code::ForgeFailed };
        let message = text::one_line(text::head(&self.message, MAX_MESSAGE_BYTES));
        code.error(format!("{name} failed: {message}")).into()
    }
}

impl<'a> CommandForge<'a> {
    pub(crate) fn new(station: &'a Station, urls: &[String]) -> Result<Self> {
        let settings = &station.settings.land;
        let words = settings.forge_command.iter().map(|word| station.own_argument(word));
        let words = words.collect::<Result<Vec<_>>>()?;
        let Some((program, args)) = words.split_first() else {
            bail!(
                Code::BadSettings
                    .error("the forge is command, but land.forge_command is empty")
                    .hint("set land.forge_command = [\"PROGRAM\", \"ARGUMENT\"]")
            );
        };
        let program = station.tool(program, &station.repository.root, settings.forge_timeout.0);
        let remote = urls.first().map(|url| without_login(url));
        Ok(Self { station, program: program.args(args), remote })
    }

    /// Like [`ask`](Self::ask), for an operation that the program need not know.
    fn ask_if_known<T: DeserializeOwned>(&self, op: &str, fields: Value) -> Result<Option<T>> {
        let answer = match self.ask(op, fields) {
            Ok(answer) => Some(answer),
            Err(error) if Problem::of(&error).code == Code::ForgeFailed => None,
            Err(error) => return Err(error),
        };
        lacking::note(self.station, op, answer.is_none());
        Ok(answer)
    }

    /// The same, where not knowing it is the error `Unsupported`.
    fn ask_optional<T: DeserializeOwned>(&self, op: &str, fields: Value) -> Result<T> {
        let lacking = || Code::Unsupported.error(format!("the forge command has no {op}"));
        Ok(self.ask_if_known(op, fields)?.ok_or_else(lacking)?)
    }

    /// Runs the program with one request. `fields` is an object with the operation's own fields.
    fn ask<T: DeserializeOwned>(&self, op: &str, fields: Value) -> Result<T> {
        let request = Request { v: PROTOCOL_VERSION, op, remote: self.remote.as_deref(), fields };
        let line = serde_json::to_string(&request)? + "\n";
        let name = format!("the forge command's {op}");
        let output = self.program.clone().named(&name).stdin(line).output()?;
        let unreadable = |error| {
            Code::ForgeFailed.error(format!("the answer to {name} cannot be read: {error}"))
        };
        let answer = serde_json::from_slice::<Value>(&output.stdout);
        // An error in the answer says more than the exit status, whatever that is.
        if let Ok(answer) = &answer
            && !answer["error"].is_null()
        {
            let refusal = ErrorAnswer::deserialize(answer).map_err(unreadable)?.error;
            return Err(refusal.into_error(&name));
        }
        if !output.status.success() {
            bail!(output.failure(Code::ForgeFailed));
        }
        Ok(answer.and_then(serde_json::from_value).map_err(unreadable)?)
    }
}

impl Forge for CommandForge<'_> {
    fn check(&self) -> Result<String> {
        let answer: CheckAnswer = self.ask("check", json!({}))?;
        Ok(answer.repository)
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let answer: ListAnswer = self.ask("find", json!({ "branch": branch }))?;
        Ok(answer.prs.into_iter().map(ListedPr::into_found).collect())
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let fields = json!({
            "branch": proposal.branch,
            "base": proposal.base,
            "title": proposal.title,
            "body": proposal.body,
            "draft": proposal.draft,
            "labels": proposal.labels,
        });
        let answer: OpenAnswer = self.ask("open", fields)?;
        Ok(Pr { number: Some(answer.number), url: answer.url, ..Pr::default() })
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        self.ask::<IgnoredAny>("label", json!({ "number": number, "labels": labels }))?;
        Ok(())
    }

    fn base_checks(&self, branch: &str) -> Result<BaseChecks> {
        Ok(self.ask_if_known("base", json!({ "branch": branch }))?.unwrap_or_default())
    }

    fn rerun(&self, run: &str) -> Result<()> {
        self.ask_optional::<IgnoredAny>("rerun", json!({ "run": run }))?;
        Ok(())
    }

    fn obstacle_to_stacks(&self) -> Result<Option<String>> {
        match self.ask("stacks", json!({})) {
            Ok(StacksAnswer { stacks: true }) => Ok(None),
            Err(error) if Problem::of(&error).code != Code::ForgeFailed => Err(error),
            // A command that does not know the operation fails, or prints nothing.
            _ => Ok(Some("the forge command cannot retarget a pull request".into())),
        }
    }

    fn retarget(&self, number: u64, Target { base, draft }: Target) -> Result<()> {
        let fields = json!({ "number": number, "base": base, "draft": draft });
        self.ask::<IgnoredAny>("retarget", fields)?;
        Ok(())
    }

    fn comment(&self, number: u64, body: &str) -> Result<()> {
        self.ask_optional::<IgnoredAny>("comment", json!({ "number": number, "body": body }))?;
        Ok(())
    }

    fn reply(&self, number: u64, replies: &[ThreadReply]) -> Result<()> {
        for reply in replies {
            let fields = json!({ "number": number, "thread": reply.thread, "body": reply.body() });
            self.ask_optional::<IgnoredAny>("reply", fields)?;
        }
        Ok(())
    }

    fn body(&self, number: u64) -> Result<String> {
        let answer: BodyAnswer = self.ask_optional("body", json!({ "number": number }))?;
        Ok(answer.body)
    }

    fn set_body(&self, number: u64, body: &str) -> Result<()> {
        self.ask_optional::<IgnoredAny>("edit", json!({ "number": number, "body": body }))?;
        Ok(())
    }

    fn request_review(&self, number: u64, reviewer: &str) -> Result<()> {
        let fields = json!({ "number": number, "login": reviewer });
        self.ask_optional::<IgnoredAny>("reviewer", fields)?;
        Ok(())
    }

    fn close(&self, number: u64) -> Result<()> {
        self.ask::<IgnoredAny>("close", json!({ "number": number }))?;
        Ok(())
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        let answer: ListAnswer = self.ask("report", json!({ "numbers": numbers }))?;
        Ok(answer.prs.into_iter().map(ListedPr::into_pr).collect())
    }
}
