//! The remote: which one it is, its base branch, and what it holds now.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use grid_model::settings::UPSTREAM;
use grid_model::{Code, Problem, Versioned, text};
use grid_sys::{Output, store};
use serde::{Deserialize, Serialize};

use crate::call::Git;
use crate::repo::{Repo, branch_ref, current_branch};

/// How long the remote's default branch is trusted without asking again.
const DEFAULT_BRANCH_MAX_AGE: Duration = Duration::from_secs(3600);

/// The branch that work starts from and is proposed to.
#[derive(Clone, Debug, Serialize)]
pub struct Base {
    pub remote: String,
    pub branch: String,
    /// Whether the remote is a fork, so that the branch is its upstream's.
    #[serde(skip)]
    pub is_upstreams: bool,
}

/// The name by which the base is known in a worktree, such as `origin/main`.
impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", if self.is_upstreams { UPSTREAM } else { &self.remote }, self.branch)
    }
}

impl Base {
    /// The remote-tracking ref of the base itself.
    pub(crate) fn tracking_ref(&self) -> String {
        format!("refs/remotes/{self}")
    }

    /// The remote-tracking ref of any branch on the base's remote.
    pub(crate) fn tracking_ref_of(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{branch}", self.remote)
    }
}

/// A request to the remote whose latest result is cached.
#[derive(Clone, Copy)]
enum Request {
    DefaultBranch,
    Fetch,
}

/// The latest successful [`Request`] of one kind.
#[derive(Serialize, Deserialize)]
struct CachedRequest {
    /// The URL may hold a token, so only its digest is kept.
    #[serde(rename = "url")]
    url_digest: String,
    /// The default branch that the remote named, or the base that was fetched.
    branch: String,
    #[serde(rename = "at")]
    began_at: SystemTime,
}

impl Versioned for CachedRequest {
    const VERSION: u64 = 1;
}

impl Repo<'_> {
    /// The remote's name: the one that was set; else `origin`; else the only one.
    pub(crate) fn remote(&self) -> Result<&str> {
        let known = self.config.subsections("remote", "url");
        let root = self.root().display();
        if let Some(configured) = self.substation.remote.as_deref() {
            if known.contains(&configured) {
                return Ok(configured);
            }
            bail!(
                Code::NoRemote
                    .error(format!("{root} has no remote named {configured}"))
                    .hint("add it, or change `remote` under [[substation]]")
            );
        }
        if known.contains(&"origin") {
            return Ok("origin");
        }
        match known[..] {
            // git would read a name that starts with a dash as an option.
            [only] if !only.starts_with('-') => Ok(only),
            [] => {
                bail!(
                Code::NoRemote
                    .error(format!("{root} has no remote to start from and push to"))
                    .hint("run `git remote add origin URL`; a bare repository on this disk will do")
            )
            }
            _ => {
                let names = known.join(", ");
                bail!(
                    Code::NoRemote
                        .error(format!("{root} has the remotes {names}, and none is origin"))
                        .hint("set `remote` under [[substation]]")
                )
            }
        }
    }

    /// A branch of the remote, as a base.
    pub(crate) fn base_named(&self, branch: &str) -> Result<Base> {
        let is_upstreams = self.upstream_url()?.is_some();
        Ok(Base { remote: self.remote()?.into(), branch: branch.into(), is_upstreams })
    }

    fn upstream_url(&self) -> Result<Option<String>> {
        Ok(self.station.settings.land.fork(self.url()?).map(|fork| fork.upstream_url))
    }

    /// A command that knows the remote [`UPSTREAM`]. Its URL may hold a token, so it stays out of the
    /// arguments.
    fn git_with_upstream(&self) -> Result<Git> {
        let git = self.git().env("GRID_UPSTREAM_URL", self.upstream_url()?.unwrap_or_default());
        Ok(git.arg(format!("--config-env=remote.{UPSTREAM}.url=GRID_UPSTREAM_URL")))
    }

    /// The options that stand for all that is known to be public.
    pub(crate) fn public_refs(&self) -> Result<[String; 2]> {
        Ok([self.remote()?, UPSTREAM].map(|remote| format!("--remotes={remote}")))
    }

    fn url(&self) -> Result<&str> {
        Ok(self.config.get(&format!("remote.{}.url", self.remote()?)).unwrap_or(""))
    }

    /// The remote's URL as it was written, then as git rewrites it if `insteadOf` is set, and then as
    /// ssh does if its host is an alias.
    pub fn urls(&self) -> Result<Vec<String>> {
        let mut urls = vec![self.url()?.to_owned()];
        if !self.config.subsections("url", "insteadof").is_empty() {
            urls.push(self.git().subcommand("ls-remote --get-url").arg(self.remote()?).text()?);
        }
        urls.extend(self.with_real_ssh_host(&urls[urls.len() - 1]));
        Ok(urls)
    }

    /// Makes `git` reach a remote whose URL is a relative path. git reads such a path from where it
    /// runs, so from a worktree the path would lead somewhere else.
    pub(crate) fn with_absolute_remote(&self, mut git: Git) -> Result<Git> {
        let prefix = format!("remote.{}.", self.remote()?);
        let mut count = 0;
        for (key, url) in self.config.under(&prefix) {
            if !matches!(key, "url" | "pushurl") || url.starts_with('/') {
                continue;
            }
            let absolute = self.root().join(url);
            if absolute.exists() {
                let rewrite = format!("url.{}.insteadOf", absolute.display());
                git = git
                    .env(&format!("GIT_CONFIG_KEY_{count}"), rewrite)
                    .env(&format!("GIT_CONFIG_VALUE_{count}"), url);
                count += 1;
                git = git.env("GIT_CONFIG_COUNT", count.to_string());
            }
        }
        Ok(git)
    }

    /// Substations that share a repository may differ in their remote or base, so each has its
    /// file.
    fn cache_path(&self, request: Request) -> PathBuf {
        let name = match request {
            Request::DefaultBranch => "head",
            Request::Fetch => "fetch",
        };
        let key = format!("{:?} {:?}", self.substation.remote, self.substation.base);
        let digest = text::digest(key.as_bytes()).unwrap_or_default();
        self.state_dir().join(format!("remote/{name}-{}.json", text::head(&digest, 8)))
    }

    fn url_digest(&self) -> Result<String> {
        let upstream = self.upstream_url()?.unwrap_or_default();
        Ok(text::digest(format!("{} {}{upstream}", self.remote()?, self.url()?).as_bytes())?)
    }

    /// The branch of the latest such request, if that went to the same URL no earlier than `since`.
    fn cached_branch(&self, request: Request, since: SystemTime) -> Result<Option<String>> {
        let url_digest = self.url_digest()?;
        let Some(cached) = store::read_cache::<CachedRequest>(&self.cache_path(request)) else {
            return Ok(None);
        };
        let is_recent = (since..=SystemTime::now()).contains(&cached.began_at);
        if is_recent && cached.url_digest == url_digest {
            Ok(Some(cached.branch))
        } else {
            Ok(None)
        }
    }

    fn cache_request(&self, request: Request, branch: &str, began_at: SystemTime) -> Result<()> {
        let cached =
            CachedRequest { url_digest: self.url_digest()?, branch: branch.into(), began_at };
        store::write_cache(&self.cache_path(request), &cached)
    }

    /// The base, going by what the remote said within the last hour.
    pub fn base(&self) -> Result<Base> {
        self.base_within(DEFAULT_BRANCH_MAX_AGE)
    }

    /// The base, going by what the remote said no longer than `age` ago.
    pub(crate) fn base_within(&self, age: Duration) -> Result<Base> {
        if let Some(branch) = self.cached_branch(Request::DefaultBranch, ago(age))?
            && self.substation.base.is_none()
        {
            return self.base_named(&branch);
        }
        self.probe_base()
    }

    /// The base, with no cache: the branch that was set; else the remote's `HEAD`; else the root
    /// checkout's branch.
    pub(crate) fn probe_base(&self) -> Result<Base> {
        let remote = self.remote()?;
        if let Some(branch) = &self.substation.base {
            return self.base_named(branch);
        }
        let began_at = SystemTime::now();
        let request = self.git().subcommand("ls-remote --symref").args([remote, "HEAD"]);
        let listing = ask_remote(request)?.text();
        let default_branch = listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        if let Some(branch) = default_branch {
            self.cache_request(Request::DefaultBranch, branch, began_at)?;
            return self.base_named(branch);
        }
        let Some(branch) = current_branch(self.git())? else {
            let message =
                format!("{remote} names no default branch, and the root checkout is on none");
            bail!(Code::NoBase.error(message).hint("set `base` under [[substation]]"));
        };
        self.base_named(&branch)
    }

    /// Fetches the base and grid's branches, unless a fetch began no longer than `age` ago.
    pub fn fetch(&self, age: Duration) -> Result<Base> {
        let since = ago(age);
        let base = self.base_within(age.max(DEFAULT_BRANCH_MAX_AGE))?;
        match self.fetch_unless_done_since(&base, since) {
            Ok(()) => Ok(base),
            // The default branch may have been renamed since it was probed.
            Err(error) if is_missing_base(&error) => {
                let base = self.probe_base()?;
                self.fetch_unless_done_since(&base, SystemTime::now())?;
                Ok(base)
            }
            Err(error) => Err(error),
        }
    }

    /// Like [`fetch`](Self::fetch), with the branch that a worktree forked from as the base. If the
    /// remote no longer has that branch, this falls back to the usual base.
    pub(crate) fn fetch_base(&self, branch: &str, age: Duration) -> Result<Base> {
        let base = self.base_named(branch)?;
        // A worktree that was adopted and never provisioned has no base in its marker.
        if branch.is_empty() {
            return self.fetch(age);
        }
        match self.fetch_unless_done_since(&base, ago(age)) {
            Ok(()) => Ok(base),
            Err(error) if is_missing_base(&error) => self.fetch(age),
            Err(error) => Err(error),
        }
    }

    fn fetch_unless_done_since(&self, base: &Base, since: SystemTime) -> Result<()> {
        if self.was_fetched_since(base, since)? {
            return Ok(());
        }
        let lock = self.lock()?;
        let began_at = SystemTime::now();
        // The tool that held the lock may have been fetching.
        if self.was_fetched_since(base, since)? {
            return Ok(());
        }
        let mut refspecs = Vec::new();
        for prefix in self.own_branches().prefixes() {
            let all = format!("{prefix}*");
            refspecs.push(format!("+{}:{}", branch_ref(&all), base.tracking_ref_of(&all)));
        }
        let of_base = format!("+{}:{}", branch_ref(&base.branch), base.tracking_ref());
        let mut fetches = Vec::new();
        if base.is_upstreams {
            fetches.push(as_fetch(self.git_with_upstream()?).args([UPSTREAM, &of_base]));
        } else {
            refspecs.insert(0, of_base);
        }
        fetches.push(self.fetch_command().args(["--prune", &base.remote]).args(refspecs));
        for fetch in fetches {
            let output = self.durably(|| self.run_locked(fetch, &lock))?;
            if let Err(error) = ensure_remote_answered(output) {
                if error.to_string().contains("couldn't find remote ref") {
                    bail!(self.missing_base(base)?);
                }
                return Err(error);
            }
        }
        self.cache_request(Request::Fetch, &base.branch, began_at)
    }

    /// Makes the next fetch a real one.
    pub(crate) fn forget_fetch(&self) -> Result<()> {
        store::remove(&self.cache_path(Request::Fetch))
    }

    /// The git directory that a push goes to, if that is plainly a folder on this machine.
    pub(crate) fn local_push_target(&self) -> Result<Option<PathBuf>> {
        let prefix = format!("remote.{}.", self.remote()?);
        let is_redirecting =
            |(key, _): &(&str, &str)| matches!(*key, "url" | "pushurl" | "receivepack");
        let has_only_one_url = self.config.under(&prefix).filter(is_redirecting).count() == 1;
        if !has_only_one_url || self.config.has_any_under("url.") {
            return Ok(None);
        }
        let url = self.url()?;
        let folder = self.root().join(url.strip_prefix("file://").unwrap_or(url));
        Ok([folder.join(".git"), folder].into_iter().find(|it| it.join("objects").is_dir()))
    }

    fn was_fetched_since(&self, base: &Base, since: SystemTime) -> Result<bool> {
        Ok(self.cached_branch(Request::Fetch, since)?.as_ref() == Some(&base.branch))
    }

    /// A `git fetch` that changes no ref but those that it is given.
    pub(crate) fn fetch_command(&self) -> Git {
        as_fetch(self.git())
    }

    /// Fails if the remote has a branch with the name of the folder that grid's branches are in.
    /// git cannot have both.
    pub fn ensure_room_for_branches(&self) -> Result<()> {
        let prefix = &self.station.settings.worktree.branch_prefix;
        let folder = prefix.as_str().trim_end_matches('/');
        if self.remote_heads()?.contains_key(&branch_ref(folder)) {
            let remote = self.remote()?;
            let message = format!(
                "{remote} has a branch named {folder}, and so can have none named {prefix}BEAD"
            );
            bail!(
                Code::PushFailed
                    .error(message)
                    .hint("rename that branch, or set worktree.branch_prefix")
            );
        }
        Ok(())
    }

    /// The error for a base that the remote does not have.
    pub(crate) fn missing_base(&self, base: &Base) -> Result<Problem> {
        let Base { remote, branch, .. } = base;
        let push = format!("git push {remote} {branch}");
        if self.commit_of("HEAD")?.is_none() {
            return Ok(Code::NoBase
                .error(format!("{} has no commits yet", self.root().display()))
                .hint(format!("make a first commit, and push it with `{push}`")));
        }
        Ok(Code::NoBase
            .error(format!("{remote} has no branch {branch} to start from"))
            .hint(format!("run `{push}`, or set `base` under [[substation]]")))
    }

    /// The base's commit as it was last fetched.
    pub(crate) fn base_tip(&self, base: &Base) -> Result<String> {
        match self.commit_of(&base.tracking_ref())? {
            Some(tip) => Ok(tip),
            None => bail!(self.missing_base(base)?),
        }
    }

    /// Asks the remote for the commit of each of its branches, by full ref name.
    pub(crate) fn remote_heads(&self) -> Result<HashMap<String, String>> {
        let mut heads = list_heads(self.git(), self.remote()?)?;
        if self.upstream_url()?.is_some() {
            let base = branch_ref(&self.base()?.branch);
            heads.extend(list_heads(self.git_with_upstream()?, UPSTREAM)?.remove_entry(&base));
        }
        Ok(heads)
    }

    /// Asks for the commits of the branches at each URL that is pushed to instead of the remote's
    /// own.
    pub(crate) fn push_url_heads(&self) -> Result<Vec<String>> {
        let remote = self.remote()?;
        if self.config.get(&format!("remote.{remote}.pushurl")).is_none()
            && self.config.subsections("url", "pushinsteadof").is_empty()
        {
            return Ok(Vec::new());
        }
        let urls: Vec<String> =
            self.git().subcommand("remote get-url --push --all").arg(remote).lines()?;
        let mut commits = Vec::new();
        for url in urls {
            // The URL may hold a token, so it stays out of the arguments.
            let git = self
                .git()
                .env("GRID_PUSH_URL", url)
                .arg("--config-env=remote.grid-push.url=GRID_PUSH_URL");
            commits.extend(list_heads(git, "grid-push")?.into_values());
        }
        Ok(commits)
    }
}

fn as_fetch(git: Git) -> Git {
    git.without_hooks()
        .subcommand("fetch -q --refmap= --no-tags --no-prune-tags --no-write-fetch-head")
        .args(["--no-recurse-submodules", "--no-auto-maintenance"])
}

fn is_missing_base(error: &anyhow::Error) -> bool {
    Problem::of(error).code == Code::NoBase
}

fn list_heads(git: Git, remote: &str) -> Result<HashMap<String, String>> {
    let listing = ask_remote(git.subcommand("ls-remote --heads").arg(remote))?.text();
    let rows = listing.lines().filter_map(|line| line.split_once('\t'));
    Ok(rows.map(|(sha, name)| (name.into(), sha.into())).collect())
}

/// Runs a command that talks to a remote, and blames the remote if the command fails.
pub(crate) fn ask_remote(git: Git) -> Result<Output> {
    ensure_remote_answered(git.output()?)
}

fn ensure_remote_answered(output: Output) -> Result<Output> {
    if !output.status.success() {
        let hint = "check that `git fetch` works with no prompt: grid cannot type a password, \
                    so use a credential helper or an SSH agent";
        bail!(output.failure(Code::RemoteFailed).hint(hint));
    }
    Ok(output)
}

fn ago(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}
