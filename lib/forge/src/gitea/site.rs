//! Where a Gitea repository is, and how to log in there.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use gix_url::Url;
use grid_model::Code;
use grid_model::settings::Land;
use grid_sys::Env;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::remote_url::{Address, parse_web_url, without_login};

/// A site holds credentials, so it has no `Debug`.
pub(super) struct Site {
    /// The scheme, the host and the port.
    pub(super) origin: String,
    /// The URL of the front page, with no slash at its end. Gitea may be served below a path.
    pub(super) root: String,
    pub(super) owner: String,
    pub(super) name: String,
    pub(super) login: Option<Login>,
}

pub(super) struct Login {
    /// The value of the `Authorization` header.
    pub(super) header: String,
    /// The token or password, which must be kept out of messages.
    pub(super) secret: String,
}

/// A path or a URL of the form `[PREFIX/]OWNER/NAME[.git]`.
#[derive(Clone, Copy)]
struct RepositoryPath<'a> {
    prefix: &'a str,
    owner: &'a str,
    name: &'a str,
}

impl<'a> RepositoryPath<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        let (rest, name) = path.strip_suffix(".git").unwrap_or(path).rsplit_once('/')?;
        let (prefix, owner) = rest.rsplit_once('/').unwrap_or(("", rest));
        if [owner, name].iter().any(|part| matches!(*part, "" | "." | "..")) {
            return None;
        }
        Some(Self { prefix, owner, name })
    }
}

impl Site {
    /// Takes what the settings leave open from the remote's `urls`.
    pub(super) fn of(settings: &Land, env: &Env, urls: &[String]) -> Result<Self> {
        let public_urls: Vec<String> = urls.iter().map(|url| without_login(url)).collect();
        let web_remote = public_urls
            .iter()
            .filter_map(|url| RepositoryPath::parse(url))
            .find(|remote| parse_web_url(remote.prefix).is_some());
        let Some(root) = settings.forge_url.as_deref().or(web_remote.map(|remote| remote.prefix))
        else {
            bail!(
                Code::BadSettings
                    .error("the forge is gitea, but the remote has no http(s) URL")
                    .hint("set land.forge_url = \"https://HOST\"")
            );
        };
        let origin = origin_of_root(root)?;

        let ssh_remote = urls.iter().find_map(|url| Address::parse(url));
        let repository = match &settings.repository {
            Some(configured) => RepositoryPath::parse(configured),
            None => web_remote.or_else(|| RepositoryPath::parse(&ssh_remote.as_ref()?.path)),
        };
        let Some(repository) = repository else {
            bail!(
                Code::BadSettings
                    .error("the forge is gitea, but nothing names a repository there")
                    .hint("set land.repository = \"OWNER/NAME\"")
            );
        };

        let login = match env.get("GITEA_TOKEN") {
            Some(token) => Some(Login::with_token(token.to_string_lossy().trim())),
            // A login that was written for one server is not shown to another.
            None => urls
                .iter()
                .filter_map(|url| parse_web_url(url))
                .filter(|url| origin_of(url) == origin)
                .find_map(|url| Login::in_url(&url)),
        };
        Ok(Self {
            origin,
            root: root.trim_end_matches('/').into(),
            owner: repository.owner.into(),
            name: repository.name.into(),
            login,
        })
    }
}

/// Checks the URL of the front page. The error does not quote the URL, which may hold a password.
fn origin_of_root(root: &str) -> Result<String> {
    match parse_web_url(root) {
        Some(url) if !root.contains(['@', '?', '#']) => Ok(origin_of(&url)),
        _ => bail!(
            Code::BadSettings
                .error("the address of Gitea must be a plain http(s) URL, with no login")
                .hint("set land.forge_url = \"https://HOST\", and put a token in GITEA_TOKEN")
        ),
    }
}

fn origin_of(url: &Url) -> String {
    let scheme = url.scheme.as_str();
    let host = url.host().unwrap_or("");
    match url.port {
        Some(port) => format!("{scheme}://{host}:{port}"),
        None => format!("{scheme}://{host}"),
    }
}

impl Login {
    fn with_token(token: &str) -> Self {
        Self { header: format!("token {token}"), secret: token.into() }
    }

    /// The login that is written in a URL, if there is one.
    fn in_url(url: &Url) -> Option<Self> {
        let user = url.user()?;
        let password = url.password().unwrap_or("");
        let header = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        // Gitea takes a token in the place of the password, or of the user if there is no password.
        let secret = if password.is_empty() { user } else { password };
        Some(Self { header, secret: secret.into() })
    }
}

/// Escapes text so that it is one segment of a URL's path, or one value in its query.
pub(super) fn encode_segment(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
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
        assert_eq!(site.origin, "https://git.test:3000");
        assert_eq!([site.root, site.owner, site.name], ["https://git.test:3000/a/b", "o", "r"]);
        assert_eq!(site.login.unwrap().header, "Basic bWU6cEBzcw==");
    }

    #[test]
    fn a_token_can_stand_in_the_place_of_the_user() {
        let site = site("http://token@127.0.0.1:3000/o/r", None).unwrap();
        assert_eq!([site.root, site.owner, site.name], ["http://127.0.0.1:3000", "o", "r"]);
        assert_eq!(site.login.unwrap().secret, "token");
    }

    #[test]
    fn an_ssh_remote_needs_the_address() {
        for remote in ["git@git.test:o/r.git", "ssh://git@git.test:22/o/r.git"] {
            assert!(site(remote, None).is_err());
            let site = site(remote, Some("https://git.test/")).unwrap();
            assert_eq!([site.root, site.owner, site.name], ["https://git.test", "o", "r"]);
            assert!(site.login.is_none());
        }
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
