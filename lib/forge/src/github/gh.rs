//! Running gh, and telling a lost login and a rate limit from its other failures.

use anyhow::Result;
use grid_model::{Code, Problem};
use grid_sys::{Output, Run};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::HeaderMap;

use super::Github;
use crate::limit::Limited;

const NOT_LOGGED_IN_STATUS: i32 = 4;
const LIMIT_WORDS: [&str; 4] =
    ["API rate limit", "secondary rate limit", "submitted too quickly", "HTTP 429"];

/// What `gh api --include` printed.
#[derive(Default)]
struct Reply<'a> {
    status: u16,
    headers: HeaderMap,
    body: &'a [u8],
}

impl<'a> Reply<'a> {
    fn read(printed: &'a [u8]) -> Option<Self> {
        // httparse would refuse the first line, which may say HTTP/2.0.
        let (first, rest) = printed.split_at(printed.iter().position(|byte| *byte == b'\n')? + 1);
        let status =
            str::from_utf8(first).ok()?.strip_prefix("HTTP/")?.split_whitespace().nth(1)?;
        let mut room = [httparse::EMPTY_HEADER; 200];
        let httparse::Status::Complete((length, headers)) =
            httparse::parse_headers(rest, &mut room).ok()?
        else {
            return None;
        };
        let headers =
            headers.iter().filter_map(|it| it.name.parse().ok().zip(it.value.try_into().ok()));
        Some(Self {
            status: status.parse().ok()?,
            headers: headers.collect(),
            body: &rest[length..],
        })
    }
}

pub(super) fn garbled(error: impl std::fmt::Display) -> Problem {
    Code::ForgeFailed.error(format!("gh's answer cannot be read: {error}"))
}

impl Github<'_> {
    pub(super) fn gh(&self, verb: &[&str]) -> Run {
        self.station
            .tool("gh", &self.station.repository.root, self.station.settings.land.forge_timeout.0)
            .named(format!("gh {}", verb.join(" ")))
            .env("GH_PROMPT_DISABLED", "1")
            .env("GH_NO_UPDATE_NOTIFIER", "1")
            // Either of these would put colours into the JSON.
            .env("GH_FORCE_TTY", "")
            .env("CLICOLOR_FORCE", "0")
            .args(verb)
    }

    pub(super) fn pr(&self, verb: &str) -> Run {
        self.gh(&["pr", verb]).arg(format!("--repo={}", self.repository))
    }

    pub(super) fn run(&self, command: Run) -> Result<Output> {
        let output = command.output()?;
        if output.status.success() { Ok(output) } else { Err(self.failure(&output)) }
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, command: Run) -> Result<T> {
        Ok(serde_json::from_slice(&self.run(command)?.stdout).map_err(garbled)?)
    }

    /// The `data` of a query whose errors, if it has any, are all `harmless`.
    pub(super) fn graphql(
        &self,
        query: &str,
        variables: [(&str, &str); 2],
        harmless: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        // In a raw field, gh gives no meaning to `@` or to braces.
        let fields = variables.into_iter().chain([("query", query)]);
        let fields = fields.map(|(name, value)| format!("--raw-field={name}={value}"));
        let output = self.api().arg("graphql").args(fields).output()?;
        let reply = Reply::read(&output.stdout).unwrap_or_default();
        let mut answer: Value = serde_json::from_slice(reply.body).unwrap_or_default();
        // gh fails on any error, though the rest of the answer is there.
        if answer["data"].is_object()
            && answer["errors"].as_array().into_iter().flatten().all(harmless)
        {
            return Ok(answer["data"].take());
        }
        Err(if output.status.success() {
            garbled("it has no data").into()
        } else {
            self.failure(&output)
        })
    }

    /// The log of a job of GitHub Actions.
    pub(super) fn job_log(&self, job: u64) -> Result<Vec<u8>> {
        let [_, owner, name] = self.parts();
        let get = self.api().arg(format!("repos/{owner}/{name}/actions/jobs/{job}/logs"));
        // A newer gh prints no log with colours unless it is told to; an older lacks the option.
        let mut output = get.clone().arg("--allow-escape-sequences").output()?;
        if output.stderr.contains("unknown flag") {
            output = get.output()?;
        }
        match Reply::read(&output.stdout) {
            Some(reply) if output.status.success() => Ok(reply.body.into()),
            _ => Err(self.failure(&output)),
        }
    }

    /// The host, which may be empty, the owner and the name.
    pub(super) fn parts(&self) -> [&str; 3] {
        let mut parts = self.repository.rsplitn(3, '/');
        let [name, owner, host] = [(); 3].map(|()| parts.next().unwrap_or(""));
        [host, owner, name]
    }

    pub(super) fn api(&self) -> Run {
        let api = self.gh(&["api"]).arg("--include");
        match self.parts()[0] {
            "" => api,
            // The option takes no port, and with the variable gh does not notice a missing login.
            host if host.contains(':') => api.env("GH_HOST", host),
            host => api.arg(format!("--hostname={host}")),
        }
    }

    fn failure(&self, output: &Output) -> anyhow::Error {
        let Reply { status, headers, .. } = Reply::read(&output.stdout).unwrap_or_default();
        let says = |words: &str| output.stderr.contains(words);
        if output.status.code() == Some(NOT_LOGGED_IN_STATUS) || says("HTTP 401") {
            Code::ForgeAuth
                .error(format!("gh is not logged in for {}", self.repository))
                .hint("run `gh auth login`, or set land.forge = \"none\" to push without a pull request")
                .into()
        } else if Limited::is_meant(status, &headers) || LIMIT_WORDS.into_iter().any(says) {
            Limited::by(&headers, Timestamp::now()).into()
        } else {
            output.failure(Code::ForgeFailed).into()
        }
    }
}
