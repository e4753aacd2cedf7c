//! Where a Gitea repository is, and how to log in there.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use grid_model::Code;
use grid_model::settings::Land;
use grid_sys::Env;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::address::{Address, without_login};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// It holds credentials, so it has no `Debug`.
pub(super) struct Site {
    /// The address of the front page, with no slash at its end.
    pub(super) root: String,
    pub(super) owner: String,
    pub(super) name: String,
    pub(super) login: Option<Login>,
}

pub(super) struct Login {
    pub(super) header: String,
    pub(super) secret: String,
}

/// Makes text one step of a URL's path.
pub(super) fn step(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The scheme, host and port of an http(s) URL that has no login.
fn origin(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    Some(&url[..url.len() - rest.len() + rest.find('/').unwrap_or(rest.len())])
}

/// What comes before `OWNER/NAME`, and those two.
fn split(path: &str) -> Option<[&str; 3]> {
    let path = path.trim_end_matches('/');
    let mut parts = path.strip_suffix(".git").unwrap_or(path).rsplitn(3, '/');
    let mut next = || parts.next().filter(|part| !matches!(*part, "" | "." | ".."));
    let (name, owner) = (next()?, next()?);
    Some([next().unwrap_or(""), owner, name])
}

impl Site {
    pub(super) fn origin(&self) -> &str {
        origin(&self.root).unwrap_or(&self.root)
    }

    pub(super) fn of(settings: &Land, env: &Env, urls: &[String]) -> Result<Self> {
        let remotes: Vec<_> = urls.iter().map(|url| without_login(url)).collect();
        let web =
            remotes.iter().find_map(|(url, _)| split(url).filter(|it| origin(it[0]).is_some()));
        let Some(root) = settings.forge_url.as_deref().or(web.map(|[root, ..]| root)) else {
            bail!(
                Code::BadSettings
                    .error("the forge is gitea, but the remote has no http(s) URL")
                    .hint("set land.forge_url = \"https://HOST\"")
            );
        };
        if origin(root).is_none() || root.contains(['@', '?', '#']) {
            bail!(
                Code::BadSettings
                    .error("the address of Gitea must be a plain http(s) URL, with no login")
                    .hint("set land.forge_url = \"https://HOST\", and put a token in GITEA_TOKEN")
            );
        }
        let ssh = urls.iter().find_map(|url| Address::parse(url));
        let repository = match &settings.repository {
            Some(repository) => split(repository),
            None => web.or_else(|| split(&ssh.as_ref()?.path)),
        };
        let Some([_, owner, name]) = repository else {
            bail!(
                Code::BadSettings
                    .error("the forge is gitea, but nothing names a repository there")
                    .hint("set land.repository = \"OWNER/NAME\"")
            );
        };
        let token = env.get("GITEA_TOKEN").map(|token| token.to_string_lossy().trim().to_owned());
        // What was written for one server is not shown to another.
        let mut same = remotes.iter().filter(|(url, _)| origin(url) == origin(root));
        let login = match token {
            Some(secret) => Some(Login { header: format!("token {secret}"), secret }),
            None => same.find_map(|(_, login)| login.map(basic)),
        };
        let root = root.trim_end_matches('/').into();
        Ok(Self { root, owner: owner.into(), name: name.into(), login })
    }
}

/// Gitea takes a token in the place of the password, or of the user when there is no password.
fn basic(login: &str) -> Login {
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] = [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy());
    let header = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    Login { header, secret: if password.is_empty() { user } else { password }.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(remote: &str, forge_url: Option<&str>) -> Result<Site> {
        let settings = Land { forge_url: forge_url.map(Into::into), ..Land::default() };
        Site::of(&settings, &Env::default(), &[remote.into()])
    }

    #[test]
    fn a_web_remote_gives_the_address_the_repository_and_the_login() {
        let site = site("https://me:p%40ss@git.test:3000/a/b/o/r.git/", None).unwrap();
        assert_eq!([site.root, site.owner, site.name], ["https://git.test:3000/a/b", "o", "r"]);
        assert_eq!(site.login.unwrap().header, "Basic bWU6cEBzcw==");
    }

    #[test]
    fn an_ssh_remote_needs_the_address() {
        assert!(site("git@git.test:o/r.git", None).is_err());
        let site = site("ssh://git@git.test:22/o/r.git", Some("https://git.test/")).unwrap();
        assert_eq!([site.root, site.owner, site.name], ["https://git.test", "o", "r"]);
        assert!(site.login.is_none());
    }

    #[test]
    fn a_login_goes_to_no_other_server_and_into_no_error() {
        let remote = "https://me:secret@git.test/o/r";
        for other in ["https://other.test", "http://git.test", "https://git.test:8443"] {
            assert!(site(remote, Some(other)).unwrap().login.is_none());
        }
        let error = site(remote, Some("https://me:secret@git.test")).err().unwrap();
        assert!(!error.to_string().contains("secret"));
    }
}
