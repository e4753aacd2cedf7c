//! A remote whose host is a name that only ssh knows, as in `git@github-work:acme/app`.

use std::time::Duration;

use crate::repo::Repo;

const TIMEOUT: Duration = Duration::from_secs(10);

impl Repo<'_> {
    /// The URL with the host that ssh would connect to, if that is another. Nothing is connected to.
    pub(crate) fn with_real_ssh_host(&self, url: &str) -> Option<String> {
        let host = ssh_host(url)?;
        let own_command = self.station.env.get("GIT_SSH_COMMAND").and_then(|it| it.to_str());
        let ssh = own_command.or(self.config.get("core.sshcommand")).unwrap_or("ssh");
        let ask = self.station.tool("/bin/sh", self.root(), TIMEOUT);
        let settings =
            ask.args(["-c", &format!(r#"{ssh} -G "$1""#), "sh", host]).output().ok()?.text();
        let real = settings.lines().find_map(|line| line.strip_prefix("hostname "))?;
        let (before, after) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        (real != host).then(|| format!("{before}{}", after.replacen(host, real, 1)))
    }
}

/// The host of `ssh://[USER@]HOST[:PORT]/PATH` or of `[USER@]HOST:PATH`, unless it is plainly real.
fn ssh_host(url: &str) -> Option<&str> {
    let authority = match url.split_once("://") {
        Some(("ssh", rest)) => rest.split(['/', ':']).next()?,
        Some(_) => return None,
        None => url.split_once(':')?.0,
    };
    let host = authority.rsplit('@').next()?;
    let is_name = host.starts_with(char::is_alphanumeric) && !host.contains('/');
    (is_name && host != "github.com").then_some(host)
}
