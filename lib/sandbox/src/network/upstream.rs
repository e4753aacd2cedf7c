//! Reaching an address from outside, through the user's own proxy if there is one.

use std::io;
use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use grid_model::Address;
use grid_sys::Env;
use percent_encoding::percent_decode_str;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Proxy {
    pub(super) url: String,
    pub(super) address: Address,
    /// `USER:PASSWORD` in base64.
    pub(super) login: Option<String>,
}

pub(super) struct Upstream {
    for_https: Option<Proxy>,
    for_http: Option<Proxy>,
    /// The entries of `NO_PROXY`.
    exceptions: Vec<String>,
}

impl Upstream {
    pub(super) fn of(env: &Env) -> Self {
        let value = |name: &str| env.get(name).or(env.get(&name.to_uppercase()))?.to_str();
        let proxy = |name| Proxy::of(value(name).or(value("all_proxy"))?);
        let exceptions = value("no_proxy").unwrap_or("").split([',', ' ']);
        Self {
            for_https: proxy("https_proxy"),
            for_http: proxy("http_proxy"),
            exceptions: exceptions.filter(|it| !it.is_empty()).map(str::to_lowercase).collect(),
        }
    }

    pub(super) fn proxy_for(&self, address: &Address, is_https: bool) -> Option<&Proxy> {
        let is_exception = |entry: &String| {
            let name = entry.trim_start_matches(['*', '.']);
            name.is_empty() || address.host == name || address.host.ends_with(&format!(".{name}"))
        };
        if address.is_loopback() || self.exceptions.iter().any(is_exception) {
            return None;
        }
        if is_https { self.for_https.as_ref() } else { self.for_http.as_ref() }
    }
}

impl Proxy {
    fn of(written: &str) -> Option<Self> {
        let url =
            if written.contains("://") { written.into() } else { format!("http://{written}") };
        let login = url.strip_prefix("http://")?.rsplit_once('@').map(|(login, _)| login);
        let login =
            login.map(|it| BASE64_STANDARD.encode(percent_decode_str(it).collect::<Vec<_>>()));
        Some(Self { address: Address::of_url(&url)?.0, login, url })
    }
}

pub(super) fn authority(Address { host, port }: &Address) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Looks the name up once, and connects to an address that it has judged.
pub(super) fn connect(address: &Address, may_be_local: bool) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("it leads to this machine, or to a cloud's own services");
    for found in (address.host.as_str(), address.port).to_socket_addrs()? {
        if !may_be_local && is_local(found.ip()) {
            continue;
        }
        match TcpStream::connect_timeout(&found, CONNECT_TIMEOUT) {
            Ok(server) => return server.set_nodelay(true).map(|()| server),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn is_local(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_is_known_in_each_spelling() {
        for ip in
            ["127.0.0.9", "0.0.0.0", "169.254.1.1", "::1", "::", "::ffff:127.0.0.1", "fe80::1"]
        {
            assert!(is_local(ip.parse().unwrap()), "{ip}");
        }
        assert!(!is_local("192.0.2.1".parse().unwrap()));
    }

    #[test]
    fn the_users_proxy_serves_all_but_its_exceptions() {
        let env =
            Env::from_iter([("HTTPS_PROXY", "ann:p%40ss@proxy:8080"), ("no_proxy", ".corp, a")]);
        let upstream = Upstream::of(&env);
        let proxy_for = |host| upstream.proxy_for(&Address::parse(host, 443).unwrap(), true);
        assert_eq!(proxy_for("pypi.org").unwrap().login.as_deref(), Some("YW5uOnBAc3M="));
        assert!(["npm.corp", "a", "localhost"].into_iter().all(|host| proxy_for(host).is_none()));
    }
}
