//! Requests to Gitea's API: the login, the deadline, refusals and pages.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use grid_model::{Code, Problem, text};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::WithBody;
use ureq::{Agent, RequestBuilder};

use super::site::{Site, encode_segment};
use crate::rate_limit::{RateLimited, is_rate_limit};

/// The most items that Gitea gives on a page by default. A server may be set to give fewer.
const PAGE_SIZE: usize = 50;
const MAX_REPLY_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: usize = 2000;
const LOGIN_HINT: &str =
    "put a token with the scopes write:repository and write:issue in GITEA_TOKEN";

pub(super) struct Api {
    pub(super) site: Site,
    agent: Agent,
}

#[derive(Clone, Copy)]
enum Request<'a> {
    Get,
    Post(&'a Value),
    Patch(&'a Value),
}

/// A successful response.
pub(super) struct Reply {
    body: Vec<u8>,
    /// The number of items on all pages, if the reply is a page of a list.
    total_count: Option<usize>,
}

impl Reply {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let unreadable =
            |error| Code::ForgeFailed.error(format!("Gitea's answer cannot be read: {error}"));
        Ok(serde_json::from_slice(&self.body).map_err(unreadable)?)
    }
}

/// The status behind an error, for callers to whom some statuses are an answer.
#[derive(Debug)]
struct HttpStatus(u16);

impl fmt::Display for HttpStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.0)
    }
}

impl std::error::Error for HttpStatus {}

/// Whether the error is a refusal with one of these statuses.
pub(super) fn has_status(error: &anyhow::Error, statuses: &[u16]) -> bool {
    error.downcast_ref().is_some_and(|HttpStatus(status)| statuses.contains(status))
}

/// Turns a refusal with one of these statuses into `None`.
pub(super) fn none_on_status<T>(statuses: &[u16], result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if has_status(&error, statuses) => Ok(None),
        Err(error) => Err(error),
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

    /// The API path of something in the repository. `rest` is empty, or starts with a slash.
    pub(super) fn repo_path(&self, rest: impl fmt::Display) -> String {
        let owner = encode_segment(&self.site.owner);
        let name = encode_segment(&self.site.name);
        format!("repos/{owner}/{name}{rest}")
    }

    /// A server that wants a login for everything is known by the words of its refusal.
    pub(super) fn is_served(&self) -> bool {
        let response = self.agent.get(format!("{}/api/v1/version", self.site.root)).call();
        let body = response.ok().and_then(|mut response| response.body_mut().read_to_vec().ok());
        let answer: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        answer["version"].is_string()
            || answer["message"].as_str().is_some_and(|it| it.starts_with("Only signed in user"))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(path, Request::Get)?.json()
    }

    pub(super) fn get_bytes(&self, path: &str) -> Result<Vec<u8>> {
        Ok(self.send(path, Request::Get)?.body)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        self.send(path, Request::Post(body))
    }

    pub(super) fn patch(&self, path: &str, body: &Value) -> Result<Reply> {
        self.send(path, Request::Patch(body))
    }

    /// Every item of a paged list.
    pub(super) fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        self.list_while(path, |_| true)
    }

    /// The items of a paged list. Before each page, `wants_more` is asked with the items so far.
    pub(super) fn list_while<T: DeserializeOwned>(
        &self,
        path: &str,
        wants_more: impl FnMut(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        self.read_pages(path, |page| page, wants_more)
    }

    /// Every item of a list whose pages are objects, out of which `items_of` takes the items.
    pub(super) fn list_within<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items_of: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        self.read_pages(path, items_of, |_| true)
    }

    fn read_pages<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items_of: impl Fn(P) -> Vec<T>,
        mut wants_more: impl FnMut(&[T]) -> bool,
    ) -> Result<Vec<T>> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut items = Vec::new();
        let mut previous_body = Vec::new();
        let mut page = 1;
        while wants_more(&items) {
            let reply = self
                .send(&format!("{path}{separator}limit={PAGE_SIZE}&page={page}"), Request::Get)?;
            let page_items = items_of(reply.json()?);
            // Only an empty page is the end, and not a short one: Gitea drops from a page what this
            // token may not see. A list that is not paged at all gives the same body for every
            // page.
            if page_items.is_empty() || reply.body == previous_body {
                break;
            }
            items.extend(page_items);
            if reply.total_count.is_some_and(|total| items.len() >= total) {
                break;
            }
            previous_body = reply.body;
            page += 1;
        }
        Ok(items)
    }

    fn send(&self, path: &str, request: Request) -> Result<Reply> {
        let root = &self.site.root;
        let Some(login) = &self.site.login else {
            bail!(Code::ForgeAuth.error(format!("there is no token for {root}")).hint(LOGIN_HINT));
        };
        let url = format!("{root}/api/v1/{path}");
        let with_body = |request: RequestBuilder<WithBody>, body| {
            let request = request.header("authorization", &login.header);
            request.content_type("application/json").send(ascii_json(body))
        };
        let response = match request {
            Request::Get => self.agent.get(&url).header("authorization", &login.header).call(),
            Request::Post(body) => with_body(self.agent.post(&url), body),
            Request::Patch(body) => with_body(self.agent.patch(&url), body),
        };
        let (head, body) = response.map_err(|error| self.no_answer(&error))?.into_parts();
        let status = head.status.as_u16();
        if is_rate_limit(status, &head.headers) {
            bail!(RateLimited::from_headers(&head.headers, Timestamp::now()));
        }
        let body = body.into_with_config().limit(MAX_REPLY_BYTES).read_to_vec();
        let body = body.map_err(|error| self.no_answer(&error))?;
        if !head.status.is_success() {
            let problem = refusal(status, &url, &body, &login.secret);
            return Err(anyhow::Error::new(HttpStatus(status)).context(problem));
        }
        let total_count =
            head.headers.get("x-total-count").and_then(|count| count.to_str().ok()?.parse().ok());
        Ok(Reply { body, total_count })
    }

    fn no_answer(&self, error: &ureq::Error) -> Problem {
        let code = match error {
            ureq::Error::Timeout(_) => Code::TimedOut,
            _ => Code::ForgeFailed,
        };
        code.error(format!("{} gave no answer: {error}", self.site.root))
    }
}

/// JSON with every character beyond ASCII escaped. Gitea's reader of JSON breaks a character whose
/// bytes straddle the end of its buffer.
fn ascii_json(value: &Value) -> String {
    let mut ascii = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii.push_str(&format!("\\u{unit:04x}")),
        }
    }
    ascii
}

fn refusal(status: u16, url: &str, body: &[u8], secret: &str) -> Problem {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    // Gitea quotes a token that it does not know.
    let reason = body["message"].as_str().unwrap_or("no reason given").replace(secret, "***");
    let reason = text::one_line(text::head(&reason, MAX_MESSAGE_BYTES));
    match status {
        300..=399 => Code::ForgeFailed
            .error(format!("{url} redirects, and the token is not sent on"))
            .hint("give the remote, or land.forge_url and land.repository, the present address"),
        401 | 403 => {
            Code::ForgeAuth.error(format!("{url} refused the login ({reason})")).hint(LOGIN_HINT)
        }
        _ => Code::ForgeFailed.error(format!("{url} failed ({reason})")),
    }
}
