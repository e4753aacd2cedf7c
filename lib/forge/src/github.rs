//! GitHub, through `gh`.

use std::fmt;

use anyhow::{Result, bail};
use grid_core::record::{Pr, PrState};
use grid_core::{Code, Env, Output, Run, Station};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Forge, Found, Proposal};

const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = 65_536;
const NOT_LOGGED_IN_STATUS: i32 = 4;

/// A repository on some host, as a remote's URL names it.
#[derive(Debug, PartialEq)]
pub(crate) struct Address {
    host: String,
    path: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let (authority, path, is_web) = match url.split_once("://") {
            Some((scheme, rest)) => rest
                .split_once('/')
                .map(|(authority, path)| (authority, path, scheme.starts_with("http")))?,
            None => url.split_once(':').map(|(authority, path)| (authority, path, false))?,
        };
        let host = authority.rsplit('@').next()?.to_lowercase();
        // The port of ssh says nothing about the port of the API.
        let host = if is_web { &host } else { host.split(':').next()? };
        let host =
            if matches!(host, "ssh.github.com" | "www.github.com") { "github.com" } else { host };
        let path = path.trim_matches('/').trim_end_matches(".git");
        let is_host = host.starts_with(char::is_alphanumeric) && !host.contains('/');
        (is_host && path.split('/').count() == 2)
            .then(|| Self { host: host.into(), path: path.into() })
    }

    pub(crate) fn is_github(&self, env: &Env) -> bool {
        self.host == "github.com"
            || self.host.ends_with(".ghe.com")
            || env.get("GH_HOST").is_some_and(|host| *host == *self.host)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.path)
    }
}

pub(crate) struct Github<'a> {
    pub(crate) station: &'a Station,
    /// `[HOST/]OWNER/NAME`. It is always given, since gh's own guess prefers an `upstream` remote.
    pub(crate) repository: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    number: u64,
    url: String,
    state: String,
    head_ref_oid: String,
    base_ref_name: String,
    is_cross_repository: bool,
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Viewed {
    viewer_permission: Option<String>,
}

impl Github<'_> {
    fn gh(&self, verb: [&str; 2]) -> Run {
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

    fn pr(&self, verb: &str) -> Run {
        self.gh(["pr", verb]).arg(format!("--repo={}", self.repository))
    }

    fn run(&self, command: Run) -> Result<Output> {
        let output = command.output()?;
        if output.status.code() == Some(NOT_LOGGED_IN_STATUS) || output.stderr.contains("HTTP 401")
        {
            bail!(
                Code::ForgeAuth
                    .error(format!("gh is not logged in for {}", self.repository))
                    .hint("run `gh auth login`, or set land.forge = \"none\" to push without a pull request")
            );
        } else if !output.status.success() {
            bail!(output.failure(Code::ForgeFailed));
        }
        Ok(output)
    }

    fn ask<T: DeserializeOwned>(&self, command: Run) -> Result<T> {
        let garbled =
            |error| Code::ForgeFailed.error(format!("gh's answer cannot be read: {error}"));
        Ok(serde_json::from_slice(&self.run(command)?.stdout).map_err(garbled)?)
    }
}

/// gh reads the value of a list flag as a line of CSV.
fn list_flag(name: &str, item: &str) -> String {
    format!("--{name}=\"{}\"", item.replace('"', "\"\""))
}

fn at_most(text: &str, chars: usize) -> String {
    if text.chars().count() <= chars {
        text.into()
    } else {
        text.chars().take(chars - 1).chain(['…']).collect()
    }
}

impl Forge for Github<'_> {
    fn check(&self) -> Result<String> {
        let view = self.gh(["repo", "view"]).args([
            "--json=nameWithOwner,viewerPermission",
            "--",
            &self.repository,
        ]);
        // An app's token, as in CI, has no permission to show.
        if let Viewed { viewer_permission: Some(permission) } = self.ask(view)?
            && matches!(&*permission, "READ" | "TRIAGE")
        {
            let message = format!("gh's account may not write to {}", self.repository);
            bail!(
                Code::ForgeAuth
                    .error(message)
                    .hint("use an account with write access, or a fork as the remote")
            );
        }
        Ok(self.repository.clone())
    }

    fn find(&self, branch: &str) -> Result<Vec<Found>> {
        let fields = "--json=number,url,state,headRefOid,baseRefName,isCrossRepository,labels";
        let listed: Vec<Listed> = self.ask(self.pr("list").args([
            &format!("--head={branch}"),
            "--state=all",
            "--limit=100",
            fields,
        ]))?;
        let mut found = Vec::new();
        // Anyone can open one from a fork's branch of the same name.
        for pr in listed.into_iter().filter(|pr| !pr.is_cross_repository) {
            let state = match &*pr.state {
                "OPEN" => PrState::Open,
                "MERGED" => PrState::Merged,
                "CLOSED" => PrState::Closed,
                other => bail!(
                    Code::ForgeFailed.error(format!("{} has the unknown state {other:?}", pr.url))
                ),
            };
            let labels = pr.labels.into_iter().map(|label| label.name).collect();
            let (head, base) = (pr.head_ref_oid, pr.base_ref_name);
            found.push(Found {
                pr: Pr { number: Some(pr.number), url: Some(pr.url), state, report: None },
                head,
                base,
                labels,
            });
        }
        found.sort_by_key(|found| std::cmp::Reverse(found.pr.number));
        Ok(found)
    }

    fn open(&self, proposal: &Proposal) -> Result<Pr> {
        let create = self
            .pr("create")
            .arg(format!("--head={}", proposal.branch))
            .arg(format!("--base={}", proposal.base))
            .arg(format!("--title={}", at_most(proposal.title, MAX_TITLE_CHARS)))
            .arg("--body-file=-")
            .args(proposal.draft.then_some("--draft"))
            .args(proposal.labels.iter().map(|label| list_flag("label", label)))
            .stdin(at_most(proposal.body, MAX_BODY_CHARS));
        let printed = self.run(create)?.text();
        let url = printed.lines().last().unwrap_or("").trim();
        match url.rsplit('/').next().and_then(|number| number.parse().ok()) {
            Some(number) => Ok(Pr { number: Some(number), url: Some(url.into()), ..Pr::default() }),
            None => bail!(
                Code::ForgeFailed.error(format!("gh pr create printed {url:?} in place of a URL"))
            ),
        }
    }

    fn label(&self, number: u64, labels: &[String]) -> Result<()> {
        let labels = labels.iter().map(|label| list_flag("add-label", label));
        self.run(self.pr("edit").arg(number.to_string()).args(labels)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_the_repository_without_credentials() {
        for url in [
            "https://github.com/o/r",
            "https://x-access-token:secret@GitHub.com/o/r.git/",
            "git@github.com:o/r.git",
            "ssh://git@ssh.github.com:443/o/r.git",
        ] {
            assert_eq!(Address::parse(url).unwrap().to_string(), "github.com/o/r");
        }
    }

    #[test]
    fn paths_and_other_hosts_are_not_github() {
        for url in [
            "/srv/o/r.git",
            "../o/r",
            "file:///o/r",
            "./a:o/r",
            "https://github.com.example.test/o/r",
        ] {
            assert!(
                !Address::parse(url).is_some_and(|address| address.is_github(&Env::default())),
                "{url}"
            );
        }
    }
}
