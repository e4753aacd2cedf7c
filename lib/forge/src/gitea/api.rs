//! Requests to Gitea's API: the login, the deadline, refusals and pages.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use super::site::{Site, step};
use crate::limit::Limited;

/// The most that Gitea gives by default. A server may be set to give fewer.
const PAGE_SIZE: usize = 50;
const REPLY_BYTES: u64 = 64 << 20;
const MESSAGE_BYTES: usize = 2000;
const LOGIN_HINT: &str =
    "put a token with the scopes write:repository and write:issue in GITEA_TOKEN";

pub(super) struct Api {
    pub(super) site: Site,
    agent: Agent,
}

pub(super) struct Reply {
    pub(super) body: Vec<u8>,
    total: Option<usize>,
}

/// The status behind an error, for callers to whom some statuses are an answer.
#[derive(Debug)]
struct Status(u16);

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.0)
    }
}

impl std::error::Error for Status {}

pub(super) fn has_status(error: &anyhow::Error, statuses: &[u16]) -> bool {
    error.downcast_ref().is_some_and(|Status(status)| statuses.contains(status))
}

/// Turns a refusal with one of these statuses into `None`.
pub(super) fn unless<T>(statuses: &[u16], result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if has_status(&error, statuses) => Ok(None),
        result => result.map(Some),
    }
}

impl Reply {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let garbled =
            |error| Code::ForgeFailed.error(format!("Gitea's answer cannot be read: {error}"));
        Ok(serde_json::from_slice(&self.body).map_err(garbled)?)
    }
}

impl Api {
    pub(super) fn new(site: Site, timeout: Duration) -> Self {
        #[allow(deprecated, reason = "the other provider, aws-lc, is a large C build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("grid/", env!("CARGO_PKG_VERSION")));
        Self { site, agent: config.build().into() }
    }

    /// The path of something in the repository.
    pub(super) fn repo(&self, rest: impl fmt::Display) -> String {
        format!("repos/{}/{}{rest}", step(&self.site.owner), step(&self.site.name))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(path, None)?.json()
    }

    /// Every item of a paged list.
    pub(super) fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.pages(path, |page| page, |_| true)
    }

    /// The items of a paged list, for as long as those so far leave `wants_more` true.
    pub(super) fn pages<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items_of: impl Fn(P) -> Vec<T>,
        mut wants_more: impl FnMut(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut previous) = (Vec::new(), Vec::new());
        for page in 1.. {
            if !wants_more(&items) {
                break;
            }
            let reply = self.send(&format!("{path}{joint}limit={PAGE_SIZE}&page={page}"), None)?;
            let more = items_of(reply.json()?);
            // A short page is not the end: the total counts what this token is not shown.
            // A list that is not paged at all comes again and again.
            if more.is_empty() || reply.body == previous {
                break;
            }
            items.extend(more);
            if reply.total.is_some_and(|total| items.len() >= total) {
                break;
            }
            previous = reply.body;
        }
        Ok(items)
    }

    /// A POST if there is a body, and otherwise a GET.
    pub(super) fn send(&self, path: &str, body: Option<&Value>) -> Result<Reply> {
        let root = &self.site.root;
        let Some(login) = &self.site.login else {
            bail!(Code::ForgeAuth.error(format!("there is no token for {root}")).hint(LOGIN_HINT));
        };
        let url = format!("{root}/api/v1/{path}");
        let sent = match body {
            None => self.agent.get(&url).header("authorization", &login.header).call(),
            Some(body) => {
                let post = self.agent.post(&url).header("authorization", &login.header);
                post.content_type("application/json").send(in_ascii(body))
            }
        };
        let unreachable = |error: ureq::Error| {
            let is_late = matches!(error, ureq::Error::Timeout(_));
            let code = if is_late { Code::TimedOut } else { Code::ForgeFailed };
            code.error(format!("{root} gave no answer: {error}"))
        };
        let (head, body) = sent.map_err(unreachable)?.into_parts();
        let status = head.status.as_u16();
        if Limited::is_meant(status, &head.headers) {
            bail!(Limited::by(&head.headers, Timestamp::now()));
        }
        let body = body.into_with_config().limit(REPLY_BYTES).read_to_vec().map_err(unreachable)?;
        if !head.status.is_success() {
            let problem = refusal(status, &url, &body, &login.secret);
            return Err(anyhow::Error::new(Status(status)).context(problem));
        }
        let total = head.headers.get("x-total-count").and_then(|it| it.to_str().ok()?.parse().ok());
        Ok(Reply { body, total })
    }
}

/// Gitea's reader of JSON breaks a character whose bytes straddle the end of its buffer.
fn in_ascii(body: &Value) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    body.to_string().encode_utf16().map(unit).collect()
}

fn refusal(status: u16, url: &str, body: &[u8], secret: &str) -> Problem {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    // Gitea quotes a token that it does not know.
    let said = body["message"].as_str().unwrap_or("no reason given").replace(secret, "***");
    let said = text::one_line(text::head(&said, MESSAGE_BYTES));
    match status {
        300..=399 => Code::ForgeFailed
            .error(format!("{url} redirects, and the token is not sent on"))
            .hint("give the remote, or land.forge_url and land.repository, the present address"),
        401 | 403 => {
            Code::ForgeAuth.error(format!("{url} refused the login ({said})")).hint(LOGIN_HINT)
        }
        _ => Code::ForgeFailed.error(format!("{url} failed ({said})")),
    }
}
