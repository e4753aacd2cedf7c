//! The remote: which one it is, its base branch, and what it holds now.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use grid_model::{Code, Problem};
use grid_sys::{Output, store};
use serde::{Deserialize, Serialize};

use crate::Repo;
use crate::call::Git;

/// How long the remote's default branch is trusted without asking again.
const HEAD_AGE: Duration = Duration::from_secs(3600);

/// The branch that work starts from and is proposed to.
#[derive(Clone, Debug, Serialize)]
pub struct Base {
    pub remote: String,
    pub branch: String,
}

impl Base {
    /// The local ref that mirrors one of the remote's branches.
    pub(crate) fn tracking_ref_of(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{branch}", self.remote)
    }

    pub(crate) fn tracking_ref(&self) -> String {
        self.tracking_ref_of(&self.branch)
    }
}

/// What the remote at `url` was last asked about, and when the asking began.
#[derive(Serialize, Deserialize)]
struct Asked {
    url: String,
    branch: String,
    at: SystemTime,
}

impl grid_model::Versioned for Asked {
    const VERSION: u64 = 1;
}

impl Repo<'_> {
    /// The remote that was set; else `origin`; else the only one.
    pub(crate) fn remote(&self) -> Result<&str> {
        let known = self.config.subsections("remote", "url");
        let root = self.root().display();
        let problem = match (self.substation.remote.as_deref(), &known[..]) {
            (Some(set), _) if known.contains(&set) => return Ok(set),
            (None, _) if known.contains(&"origin") => return Ok("origin"),
            (None, [only]) if !only.starts_with('-') => return Ok(only),
            (Some(set), _) => Code::NoRemote
                .error(format!("{root} has no remote named {set}"))
                .hint("add it, or change `remote` under [[substation]]"),
            (None, []) => Code::NoRemote
                .error(format!("{root} has no remote to start from and push to"))
                .hint("run `git remote add origin URL`; a bare repository on this disk will do"),
            (None, _) => Code::NoRemote
                .error(format!("{root} has the remotes {}, and none is origin", known.join(", ")))
                .hint("set `remote` under [[substation]]"),
        };
        bail!(problem)
    }

    fn url(&self) -> Result<&str> {
        Ok(self.config.get(&format!("remote.{}.url", self.remote()?)).unwrap_or(""))
    }

    /// The remote's URL as it was written, and as git rewrites it.
    pub fn urls(&self) -> Result<Vec<String>> {
        let mut urls = vec![self.url()?.to_owned()];
        if !self.config.subsections("url", "insteadof").is_empty() {
            urls.push(self.git().subcommand("ls-remote --get-url").arg(self.remote()?).text()?);
        }
        Ok(urls)
    }

    /// git reads a relative path to a remote from where it runs, so from a worktree it needs help.
    pub(crate) fn with_absolute_remote(&self, mut git: Git) -> Result<Git> {
        let prefix = format!("remote.{}.", self.remote()?);
        let urls = self.config.under(&prefix).filter(|(key, _)| ["url", "pushurl"].contains(key));
        let paths = urls
            .map(|(_, url)| url)
            .filter(|url| !url.starts_with('/') && self.root().join(url).exists());
        for (at, path) in paths.enumerate() {
            git = git
                .env("GIT_CONFIG_COUNT", (at + 1).to_string())
                .env(
                    &format!("GIT_CONFIG_KEY_{at}"),
                    format!("url.{}.insteadOf", self.root().join(path).display()),
                )
                .env(&format!("GIT_CONFIG_VALUE_{at}"), path);
        }
        Ok(git)
    }

    fn memo(&self, name: &str) -> PathBuf {
        let key = format!("{:?} {:?}", self.substation.remote, self.substation.base);
        let key = grid_model::text::digest(key.as_bytes()).unwrap_or_default();
        self.state().join(format!("remote/{name}-{}.json", grid_model::text::head(&key, 8)))
    }

    /// The URL may hold a token, so only its digest is kept.
    fn url_digest(&self) -> Result<String> {
        Ok(grid_model::text::digest(format!("{} {}", self.remote()?, self.url()?).as_bytes())?)
    }

    fn asked_since(&self, name: &str, since: SystemTime) -> Result<Option<String>> {
        let url = self.url_digest()?;
        let is_good =
            |asked: &Asked| asked.url == url && (since..=SystemTime::now()).contains(&asked.at);
        Ok(store::read_cache(&self.memo(name)).filter(is_good).map(|asked| asked.branch))
    }

    fn note_asked(&self, name: &str, branch: &str, at: SystemTime) -> Result<()> {
        store::write_cache(
            &self.memo(name),
            &Asked { url: self.url_digest()?, branch: branch.into(), at },
        )
    }

    /// The base branch, going by what the remote said within the last hour.
    pub fn base(&self) -> Result<Base> {
        self.base_within(HEAD_AGE)
    }

    pub(crate) fn base_within(&self, age: Duration) -> Result<Base> {
        match self.asked_since("head", ago(age))? {
            Some(branch) if self.substation.base.is_none() => {
                Ok(Base { remote: self.remote()?.into(), branch })
            }
            _ => self.probe_base(),
        }
    }

    /// The branch that was set; else the remote's `HEAD`; else the current branch.
    pub(crate) fn probe_base(&self) -> Result<Base> {
        let (remote, at) = (self.remote()?.to_owned(), SystemTime::now());
        if let Some(branch) = self.substation.base.clone() {
            return Ok(Base { remote, branch });
        }
        let listing =
            ask(self.git().subcommand("ls-remote --symref").args([&remote, "HEAD"]))?.text();
        let head = listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        if let Some(branch) = head {
            self.note_asked("head", branch, at)?;
            return Ok(Base { remote, branch: branch.into() });
        }
        let unknown = || {
            Code::NoBase
                .error(format!(
                    "{remote} names no default branch, and the root checkout is on none"
                ))
                .hint("set `base` under [[substation]]")
        };
        let branch = current_branch(self.git())?.ok_or_else(unknown)?;
        Ok(Base { remote, branch })
    }

    /// Fetches the base and grid's branches, unless a fetch began no longer than `age` ago.
    pub fn fetch(&self, age: Duration) -> Result<Base> {
        let (since, base) = (ago(age), self.base_within(age.max(HEAD_AGE))?);
        match self.fetch_since(&base, since) {
            // The default branch may have been renamed since it was probed.
            Err(error) if Problem::of(&error).code == Code::NoBase => {
                let base = self.probe_base()?;
                self.fetch_since(&base, SystemTime::now()).map(|()| base)
            }
            fetched => fetched.map(|()| base),
        }
    }

    /// Like [`fetch`](Self::fetch), for the base that a worktree forked from, while the remote has it.
    pub(crate) fn fetch_base(&self, branch: &str, age: Duration) -> Result<Base> {
        let base = Base { remote: self.remote()?.into(), branch: branch.into() };
        match (!branch.is_empty()).then(|| self.fetch_since(&base, ago(age))) {
            Some(Ok(())) => Ok(base),
            Some(Err(error)) if Problem::of(&error).code != Code::NoBase => Err(error),
            _ => self.fetch(age),
        }
    }

    /// Fails where the remote could take no `grid/*` branch.
    pub fn ensure_room_for_branches(&self) -> Result<()> {
        if self.remote_heads()?.contains_key("refs/heads/grid") {
            let message = format!(
                "{} has a branch named grid, and so can have none named grid/BEAD",
                self.remote()?
            );
            bail!(Code::PushFailed.error(message).hint("rename that branch"));
        }
        Ok(())
    }

    fn fetch_since(&self, base: &Base, since: SystemTime) -> Result<()> {
        let is_done = || {
            Ok::<_, anyhow::Error>(self.asked_since("fetch", since)?.as_ref() == Some(&base.branch))
        };
        if is_done()? {
            return Ok(());
        }
        let (lock, at) = (self.lock()?, SystemTime::now());
        if is_done()? {
            return Ok(());
        }
        let specs = [&*base.branch, "grid/*"]
            .map(|name| format!("+refs/heads/{name}:{}", base.tracking_ref_of(name)));
        let fetch = self.fetcher().arg("--prune").arg(&base.remote).args(specs);
        match self.run_locked(fetch, &lock).and_then(answered) {
            Err(error) if error.to_string().contains("couldn't find remote ref") => {
                bail!(self.missing_base(base)?)
            }
            fetched => fetched.and_then(|_| self.note_asked("fetch", &base.branch, at)),
        }
    }

    /// A fetch that changes no ref but those that it is given.
    pub(crate) fn fetcher(&self) -> Git {
        self.git().without_hooks().subcommand(
            "fetch -q --refmap= --no-tags --no-prune-tags --no-write-fetch-head --no-recurse-submodules --no-auto-maintenance",
        )
    }

    pub(crate) fn missing_base(&self, Base { remote, branch }: &Base) -> Result<Problem> {
        Ok(if self.commit_of("HEAD")?.is_none() {
            Code::NoBase
                .error(format!("{} has no commits yet", self.root().display()))
                .hint(format!("make a first commit, and push it with `git push {remote} {branch}`"))
        } else {
            Code::NoBase.error(format!("{remote} has no branch {branch} to start from")).hint(
                format!("run `git push {remote} {branch}`, or set `base` under [[substation]]"),
            )
        })
    }

    pub(crate) fn base_tip(&self, base: &Base) -> Result<String> {
        match self.commit_of(&base.tracking_ref())? {
            Some(tip) => Ok(tip),
            None => bail!(self.missing_base(base)?),
        }
    }

    /// The commits at which the remote's branches stand at this moment, by ref.
    pub(crate) fn remote_heads(&self) -> Result<HashMap<String, String>> {
        heads(self.git(), self.remote()?)
    }

    /// The same for each place that is pushed to instead of the remote's own URL.
    pub(crate) fn push_heads(&self) -> Result<Vec<String>> {
        let remote = self.remote()?;
        if self.config.get(&format!("remote.{remote}.pushurl")).is_none()
            && self.config.subsections("url", "pushinsteadof").is_empty()
        {
            return Ok(Vec::new());
        }
        let mut shas = Vec::new();
        for url in self.git().subcommand("remote get-url --push --all").arg(remote).lines()? {
            // The URL may hold a token, so it stays out of the arguments.
            let git = self
                .git()
                .env("GRID_PUSH_URL", url)
                .arg("--config-env=remote.grid-push.url=GRID_PUSH_URL");
            shas.extend(heads(git, "grid-push")?.into_values());
        }
        Ok(shas)
    }
}

fn heads(git: Git, remote: &str) -> Result<HashMap<String, String>> {
    let listing = ask(git.subcommand("ls-remote --heads").arg(remote))?.text();
    let rows = listing.lines().filter_map(|line| line.split_once('\t'));
    Ok(rows.map(|(sha, name)| (name.into(), sha.into())).collect())
}

pub(crate) fn ask(git: Git) -> Result<Output> {
    git.output().and_then(answered)
}

fn answered(output: Output) -> Result<Output> {
    if !output.status.success() {
        bail!(output.failure(Code::RemoteFailed).hint(
            "check that `git fetch` works with no prompt: grid cannot type a password, so use a credential helper or an SSH agent"
        ));
    }
    Ok(output)
}

pub(crate) fn current_branch(git: Git) -> Result<Option<String>> {
    let name = git.subcommand("symbolic-ref -q HEAD").optional_text()?;
    Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)))
}

fn ago(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}
