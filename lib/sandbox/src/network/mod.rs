//! A sandbox's only way to the network: ports on its own loopback, at which the keeper listens.
//!
//! - One is a `proxy`, which decides by name.
//! - One is the `key_route` to the model, which puts the API key in.
//! - Each other stands for the same port of this machine.

mod head;
mod key_route;
mod proxy;
mod upstream;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use grid_agents::needs::KEY_PORT;
use grid_model::{Address, HostRule};
use grid_station::SandboxPlan;
use grid_sys::{Env, store};

pub(crate) use self::key_route::KeptKey;
use self::key_route::KeyRoute;
use self::upstream::Upstream;

const PROXY_PORT: u16 = 47_813;

/// Further connections wait. Each has two threads, and holds four of this process's open files.
const MOST_CONNECTIONS: usize = 200;
const MOST_DENIALS: usize = 50;

pub(crate) struct Network {
    rules: Vec<HostRule>,
    upstream: Upstream,
    key_route: Option<KeyRoute>,
    denied_file: PathBuf,
    denied: Mutex<BTreeSet<String>>,
}

pub(crate) fn point_at_proxy(env: &mut Env) {
    env.remove(["ALL_PROXY", "all_proxy"]);
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        env.set(name, format!("http://127.0.0.1:{PROXY_PORT}"));
    }
    for name in ["NO_PROXY", "no_proxy"] {
        env.set(name, "localhost,127.0.0.1,::1,0.0.0.0");
    }
    env.set("NODE_USE_ENV_PROXY", "1");
    // Java reads none of the variables above.
    let [http, https] = ["http", "https"]
        .map(|it| format!("-D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={PROXY_PORT}"));
    for name in ["GRADLE_OPTS", "MAVEN_OPTS"] {
        let own = env.get(name).unwrap_or_default().display();
        env.set(
            name,
            format!("{own} {http} {https} -Daether.connector.http.useSystemProperties=true"),
        );
    }
}

impl Network {
    pub(crate) fn new(plan: &SandboxPlan, env: &Env) -> Self {
        Self {
            rules: plan.allow.clone(),
            upstream: Upstream::of(env),
            key_route: None,
            denied_file: plan.denied.clone(),
            denied: Mutex::default(),
        }
    }

    pub(crate) fn allow(&mut self, rules: impl IntoIterator<Item = HostRule>) {
        self.rules.extend(rules);
    }

    pub(crate) fn keep_key(&mut self, key: KeptKey) {
        self.key_route = Some(KeyRoute::new(key, &self.upstream));
    }

    pub(crate) fn ports(&self) -> Vec<u16> {
        let mut ports = vec![PROXY_PORT];
        if self.key_route.is_some() {
            ports.push(KEY_PORT);
        }
        ports
            .extend(self.rules.iter().filter_map(HostRule::loopback_port).collect::<BTreeSet<_>>());
        ports
    }

    /// Serves each port on a thread of its own, until the process ends.
    pub(crate) fn serve(self, ports: impl Iterator<Item = (u16, TcpListener)>) {
        let network = Arc::new(self);
        for (port, listener) in ports {
            let network = network.clone();
            thread::spawn(move || {
                loop {
                    let has_room = Arc::strong_count(&network) < MOST_CONNECTIONS;
                    let Some(Ok((client, _))) = has_room.then(|| listener.accept()) else {
                        thread::sleep(Duration::from_millis(20));
                        continue;
                    };
                    let network = network.clone();
                    let _ = thread::Builder::new().spawn(move || network.answer(port, client));
                }
            });
        }
    }

    fn answer(&self, port: u16, client: TcpStream) -> Result<()> {
        client.set_nodelay(true)?;
        match &self.key_route {
            Some(route) if port == KEY_PORT => route.answer(client),
            _ if port == PROXY_PORT => self.answer_as_proxy(client),
            _ => join(
                &client,
                &upstream::connect(&Address { host: "localhost".into(), port }, true)?,
            ),
        }
    }

    fn note_denial(&self, address: &Address) -> Result<()> {
        let mut denied = self.denied.lock().unwrap_or_else(PoisonError::into_inner);
        if denied.len() < MOST_DENIALS && denied.insert(address.to_string()) {
            store::make_dir(self.denied_file.parent().unwrap_or(&self.denied_file))?;
            let mut file = File::options().append(true).create(true).open(&self.denied_file)?;
            file.write_all(format!("{address}\n").as_bytes())?;
        }
        Ok(())
    }
}

/// Passes bytes both ways until both sides have ended.
fn join(client: &TcpStream, server: &TcpStream) -> Result<()> {
    let pass = |from: &TcpStream, to: &TcpStream, buffer_bytes| {
        let how =
            if pump(from, to, buffer_bytes).is_ok() { Shutdown::Write } else { Shutdown::Both };
        let _ = to.shutdown(how);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass(client, server, 16 << 10))?;
        pass(server, client, 128 << 10);
        Ok(())
    })
}

/// Unlike `io::copy`, this has a buffer large enough for a fast download.
fn pump(mut from: impl Read, mut to: impl Write, buffer_bytes: usize) -> io::Result<()> {
    let mut buffer = vec![0; buffer_bytes];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
