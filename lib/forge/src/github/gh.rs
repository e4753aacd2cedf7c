//! Running gh, and telling a lost login and a rate limit from its other failures.

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::{Output, Run};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::HeaderMap;

use super::overload::{QueryTooHeavy, was_too_heavy};
use crate::rate_limit::{RateLimited, is_rate_limit};

/// gh's exit status when it has no login.
const NOT_LOGGED_IN_STATUS: i32 = 4;
/// What gh says when it has met a rate limit. Only `gh api` shows the response's headers.
const RATE_LIMIT_MESSAGES: [&str; 4] =
    ["API rate limit", "secondary rate limit", "submitted too quickly", "HTTP 429"];

/// One repository on GitHub, or on a GitHub Enterprise host.
pub(crate) struct Github<'a> {
    pub(crate) station: &'a Station,
    /// `[HOST/]OWNER/NAME`. gh is always given this, since its own guess prefers an `upstream`
    /// remote.
    pub(crate) repository: String,
    /// The owner of the fork that has the branches, if they are not in the repository itself.
    pub(crate) fork_owner: Option<String>,
}

/// The parts of [`Github::repository`].
pub(super) struct RepositoryName<'a> {
    /// The host, which is empty for gh's default one.
    host: &'a str,
    pub(super) owner: &'a str,
    pub(super) name: &'a str,
}

/// The HTTP response that `gh api --include` prints.
#[derive(Default)]
struct Response<'a> {
    status: u16,
    headers: HeaderMap,
    body: &'a [u8],
}

impl<'a> Response<'a> {
    fn parse(printed: &'a [u8]) -> Option<Self> {
        // httparse would refuse the status line, which may say HTTP/2.0.
        let line_end = printed.iter().position(|byte| *byte == b'\n')?;
        let (status_line, rest) = printed.split_at(line_end + 1);
        let status_line = str::from_utf8(status_line).ok()?.strip_prefix("HTTP/")?;
        let status = status_line.split_whitespace().nth(1)?.parse().ok()?;

        let mut buffer = [httparse::EMPTY_HEADER; 200];
        let httparse::Status::Complete((length, parsed)) =
            httparse::parse_headers(rest, &mut buffer).ok()?
        else {
            return None;
        };
        let mut headers = HeaderMap::new();
        for header in parsed {
            if let Ok(name) = header.name.parse::<ureq::http::HeaderName>()
                && let Ok(value) = header.value.try_into()
            {
                headers.append(name, value);
            }
        }
        Some(Self { status, headers, body: &rest[length..] })
    }
}

/// The field with a commit's checks.
pub(super) const ROLLUP: &str = "statusCheckRollup";

/// The answer's data. GitHub gives null both for a commit with no checks and for one whose checks the
/// token may not read, so the second becomes a list of one check that cannot be read.
fn with_refusals_marked(mut answer: Value) -> Value {
    let mut data = answer["data"].take();
    for path in
        answer["errors"].as_array().into_iter().flatten().filter_map(|it| it["path"].as_array())
    {
        let Some(end) = path.iter().position(|step| step == ROLLUP) else { continue };
        let steps =
            path[..=end].iter().map(|step| format!("/{}", step.to_string().trim_matches('"')));
        if let Some(rollup @ Value::Null) = data.pointer_mut(&steps.collect::<String>()) {
            let contexts = json!({ "pageInfo": { "hasNextPage": false }, "nodes": [null] });
            *rollup = json!({ "id": "", "contexts": contexts });
        }
    }
    data
}

pub(super) fn unreadable_answer(reason: impl std::fmt::Display) -> Problem {
    Code::ForgeFailed.error(format!("gh's answer cannot be read: {reason}"))
}

impl Github<'_> {
    pub(super) fn repository_name(&self) -> RepositoryName<'_> {
        let mut parts = self.repository.rsplitn(3, '/');
        let name = parts.next().unwrap_or("");
        let owner = parts.next().unwrap_or("");
        let host = parts.next().unwrap_or("");
        RepositoryName { host, owner, name }
    }

    /// A gh command that cannot prompt, and prints plain output.
    pub(super) fn gh(&self, subcommand: &[&str]) -> Run {
        self.station
            .tool("gh", &self.station.repository.root, self.station.settings.land.forge_timeout.0)
            .named(format!("gh {}", subcommand.join(" ")))
            .env("GH_PROMPT_DISABLED", "1")
            .env("GH_NO_UPDATE_NOTIFIER", "1")
            // Either of these would put colours into the JSON.
            .env("GH_FORCE_TTY", "")
            .env("CLICOLOR_FORCE", "0")
            .args(subcommand)
    }

    /// A `gh pr` command for this repository.
    pub(super) fn gh_pr(&self, subcommand: &str) -> Run {
        self.gh(&["pr", subcommand]).arg(format!("--repo={}", self.repository))
    }

    /// A `gh api` command for this repository's host, which prints a whole [`Response`].
    pub(super) fn gh_api(&self) -> Run {
        let command = self.gh(&["api"]).arg("--include");
        let host = self.repository_name().host;
        if host.is_empty() {
            command
        } else if host.contains(':') {
            // `--hostname` takes no port. It is still preferred, since with the variable gh does
            // not notice a missing login.
            command.env("GH_HOST", host)
        } else {
            command.arg(format!("--hostname={host}"))
        }
    }

    pub(super) fn run(&self, command: Run) -> Result<Output> {
        let output = command.output()?;
        if !output.status.success() {
            return Err(self.failure(&output));
        }
        Ok(output)
    }

    pub(super) fn run_for_json<T: DeserializeOwned>(&self, command: Run) -> Result<T> {
        let output = self.run(command)?;
        Ok(serde_json::from_slice(&output.stdout).map_err(unreadable_answer)?)
    }

    /// Runs a command from [`gh_api`](Self::gh_api), and returns the JSON of its response.
    pub(super) fn run_for_body(&self, command: Run) -> Result<Value> {
        let output = self.run(command)?;
        let response = Response::parse(&output.stdout).unwrap_or_default();
        if response.status != 0 && response.body.trim_ascii().is_empty() {
            return Ok(Value::Null);
        }
        Ok(serde_json::from_slice(response.body).map_err(unreadable_answer)?)
    }

    /// Calls the REST API. `path` is within the repository, and is empty or starts with a slash. A
    /// field whose name ends in `[]` is a list of one.
    pub(super) fn rest(&self, method: &str, path: &str, fields: &[(&str, &str)]) -> Result<Value> {
        let RepositoryName { owner, name, .. } = self.repository_name();
        let mut command = self
            .gh_api()
            .arg(format!("--method={method}"))
            .arg(format!("repos/{owner}/{name}{path}"));
        for (name, value) in fields {
            // A body can be longer than an argument may be.
            command = if *name == "body" {
                command.arg("--field=body=@-").stdin(*value)
            } else {
                command.arg(format!("--raw-field={name}={value}"))
            };
        }
        self.run_for_body(command)
    }

    /// Gets something that may be gone, or hidden from the token. It is then null.
    pub(super) fn rest_unless_refused(&self, path: &str) -> Result<Value> {
        let is_refusal = |message: String| {
            ["HTTP 403", "HTTP 404", "HTTP 410"].iter().any(|it| message.contains(it))
        };
        match self.rest("GET", path, &[]) {
            Err(error) if is_refusal(error.to_string()) => Ok(Value::Null),
            answer => answer,
        }
    }

    /// Runs a GraphQL query and returns its `data`, if `is_harmless` accepts each of its errors.
    pub(super) fn graphql(
        &self,
        query: &str,
        variables: &[(&str, &str)],
        is_harmless: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        // In a raw field, gh gives no meaning to `@` or to braces.
        let output = self
            .gh_api()
            .arg("graphql")
            .args(variables.iter().map(|(name, value)| format!("--raw-field={name}={value}")))
            .arg(format!("--raw-field=query={query}"))
            .output()?;
        let response = Response::parse(&output.stdout).unwrap_or_default();
        let answer: Value = serde_json::from_slice(response.body).unwrap_or_default();
        if was_too_heavy(response.status, &answer) {
            let failure = self.failure(&output);
            if failure.is::<RateLimited>() {
                return Err(failure);
            }
            return Err(anyhow::Error::new(QueryTooHeavy).context(Problem::of(&failure)));
        }
        // gh fails on any error, though the rest of the answer is there.
        let has_only_harmless_errors =
            answer["errors"].as_array().is_none_or(|errors| errors.iter().all(is_harmless));
        if answer["data"].is_object() && has_only_harmless_errors {
            return Ok(with_refusals_marked(answer));
        }
        if !output.status.success() {
            return Err(self.failure(&output));
        }
        bail!(unreadable_answer("it has no data"))
    }

    /// The log of a job of GitHub Actions.
    pub(super) fn job_log(&self, job: u64) -> Result<Vec<u8>> {
        let RepositoryName { owner, name, .. } = self.repository_name();
        let command = self.gh_api().arg(format!("repos/{owner}/{name}/actions/jobs/{job}/logs"));
        // A newer gh prints no log with colours unless it is told to, and an older gh lacks the
        // option.
        let mut output = command.clone().arg("--allow-escape-sequences").output()?;
        if output.stderr.contains("unknown flag") {
            output = command.output()?;
        }
        match Response::parse(&output.stdout) {
            Some(response) if output.status.success() => Ok(response.body.into()),
            _ => Err(self.failure(&output)),
        }
    }

    fn failure(&self, output: &Output) -> anyhow::Error {
        let stderr = &output.stderr;
        if output.status.code() == Some(NOT_LOGGED_IN_STATUS) || stderr.contains("HTTP 401") {
            let message = format!("gh is not logged in for {}", self.repository);
            let hint =
                "run `gh auth login`, or set land.forge = \"none\" to push without a pull request";
            return Code::ForgeAuth.error(message).hint(hint).into();
        }
        let response = Response::parse(&output.stdout).unwrap_or_default();
        if is_rate_limit(response.status, &response.headers)
            || RATE_LIMIT_MESSAGES.iter().any(|message| stderr.contains(message))
        {
            return RateLimited::from_headers(&response.headers, Timestamp::now()).into();
        }
        output.failure(Code::ForgeFailed).into()
    }
}
