//! Any other forge, through a program of the user's. `docs/forges.md` gives the exchange.

use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::pr::{Pr, PrState, Report};
use grid_model::{Code, text};
use grid_station::Station;
use grid_sys::Run;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::address::without_login;
use crate::limit::Limited;
use crate::{Forge, Found, Proposal};

const VERSION: u64 = 1;
const MESSAGE_BYTES: usize = 2000;

pub(crate) struct Command {
    run: Run,
    remote: Option<String>,
}

#[derive(Deserialize)]
struct Refused {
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
struct Checked {
    repository: String,
}

#[derive(Deserialize)]
struct Opened {
    number: u64,
    url: Option<String>,
}

#[derive(Deserialize)]
struct Listing {
    prs: Vec<Listed>,
}

/// A `Pr` would take a report that it cannot read for no report.
#[derive(Deserialize)]
struct Listed {
    number: u64,
    url: Option<String>,
    state: PrState,
    #[serde(default)]
    labels: Vec<String>,
    #[serde(flatten)]
    report: Report,
}

impl Command {
    pub(crate) fn new(station: &Station, urls: &[String]) -> Result<Self> {
        let settings = &station.settings.land;
        let Some((program, args)) = settings.forge_command.split_first() else {
            bail!(
                Code::BadSettings
                    .error("the forge is command, but land.forge_command is empty")
                    .hint("set land.forge_command = [\"PROGRAM\", \"ARGUMENT\"]")
            );
        };
        let run = station.tool(program, &station.repository.root, settings.forge_timeout.0);
        Ok(Self { run: run.args(args), remote: urls.first().map(|url| without_login(url).0) })
    }

    fn ask<T: DeserializeOwned>(&self, op: &str, fields: Value) -> Result<T> {
        let mut request = json!({ "v": VERSION, "op": op, "remote": self.remote });
        for (key, value) in fields.as_object().into_iter().flatten() {
            request[key] = value.clone();
        }
        let name = format!("the forge command's {op}");
        let output = self.run.clone().named(&name).stdin(format!("{request}\n")).output()?;
        let garbled = |error| {
            Code::ForgeFailed.error(format!("the answer to {name} cannot be read: {error}"))
        };
        match serde_json::from_slice::<Value>(&output.stdout) {
            Ok(answer) if !answer["error"].is_null() => {
                let Refused { error } = serde_json::from_value(answer).map_err(garbled)?;
                let said = text::one_line(text::head(&error.message, MESSAGE_BYTES));
                let code = match &*error.code {
                    "rate_limited" => {
                        bail!(Limited { wait: error.retry_after.map(Duration::from_secs) })
                    }
                    "auth" => Code::ForgeAuth,
                    _ => Code::ForgeFailed,
                };
                bail!(code.error(format!("{name} failed: {said}")))
            }
            _ if !output.status.success() => bail!(output.failure(Code::ForgeFailed)),
            answer => Ok(answer.and_then(serde_json::from_value).map_err(garbled)?),
        }
    }
}

impl Forge for Command {
    fn check(&self) -> Result<String> {
        self.ask("check", json!({})).map(|Checked { repository }| repository)
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let Listing { prs } = self.ask("find", json!({ "branch": branch }))?;
        let found = |Listed { number, url, state, labels, report }| Found {
            pr: Pr { number: Some(number), url, state, report: None },
            head: report.head,
            base: report.base,
            labels,
        };
        Ok(prs.into_iter().map(found).collect())
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let Proposal { branch, base, title, body, draft, labels } = proposal;
        let fields = json!({
            "branch": branch, "base": base, "title": title, "body": body,
            "draft": draft, "labels": labels,
        });
        let Opened { number, url } = self.ask("open", fields)?;
        Ok(Pr { number: Some(number), url, ..Pr::default() })
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        self.ask("label", json!({ "number": number, "labels": labels })).map(|IgnoredAny| ())
    }

    fn report(&self, numbers: &[u64]) -> Result<Vec<Pr>> {
        let Listing { prs } = self.ask("report", json!({ "numbers": numbers }))?;
        let pr = |Listed { number, url, state, report, .. }| Pr {
            number: Some(number),
            url,
            state,
            report: Some(report),
        };
        Ok(prs.into_iter().map(pr).collect())
    }
}
