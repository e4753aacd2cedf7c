//! The storage behind the real bd.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

/// The most real storage that the installed bd can use.
pub struct BdServer {
    version: String,
    storage: Storage,
}

enum Storage {
    Embedded,
    Dolt(SqlServer),
    StandIn(SqlServer),
}

impl BdServer {
    /// Start what `bin_dir/bd` needs, with its files in `scratch/bd-server`.
    pub fn start(bin_dir: &Path, scratch: &Path) -> Self {
        let home = absolute(&scratch.join("bd-server"));
        fs::create_dir_all(home.join("data")).expect("make the server's folder");
        let bin_dir = absolute(bin_dir);

        let version = bd_version(&bin_dir.join("bd"), &home);
        let dolt = bin_dir.join("dolt");
        let storage = if !version.starts_with("0.") {
            Storage::Embedded
        } else if dolt.exists() {
            Storage::Dolt(SqlServer::dolt(&dolt, &home))
        } else {
            Storage::StandIn(SqlServer::stand_in(&home))
        };
        Self { version, storage }
    }

    /// Give bd's arguments, from `init` on, for a ledger that commits nothing and installs no hooks.
    pub fn init_args(&self, prefix: &str) -> Vec<String> {
        let mut args = ["init", "--quiet", "--prefix", prefix].map(String::from).to_vec();
        args.extend(["--stealth", "--skip-hooks", "--skip-agents"].map(String::from));
        if let Storage::Dolt(server) | Storage::StandIn(server) = &self.storage {
            args.extend(["--server".into(), format!("--server-port={}", server.port)]);
        }
        args
    }

    /// Say which bd runs on which storage.
    pub fn describe(&self) -> String {
        let storage = match self.storage {
            Storage::Embedded => "its embedded Dolt",
            Storage::Dolt(_) => "dolt sql-server",
            Storage::StandIn(_) => "the SQL stand-in (SQLite, not Dolt)",
        };
        format!("bd {} over {storage}", self.version)
    }
}

struct SqlServer {
    process: Child,
    port: u16,
}

impl SqlServer {
    fn stand_in(home: &Path) -> Self {
        // The environment stays, because version managers find their Python through it.
        let process = Command::new("python3")
            .args(["-B", "-E", "-m", "sql_standin"])
            .arg(home.join("data"))
            .arg("0")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("run python3, which the SQL stand-in needs");
        let mut server = Self { process, port: 0 };

        let stdout = server.process.stdout.take().expect("stdout is piped");
        let line = BufReader::new(stdout).lines().next();
        server.port = line
            .and_then(|line| line.ok()?.parse().ok())
            .expect("the SQL stand-in, which needs Python 3.10 or later, prints its port");
        server
    }

    fn dolt(program: &Path, home: &Path) -> Self {
        let config = json!({
            "metrics.disabled": "true",
            "versioncheck.disabled": "true",
            "user.name": "Test",
            "user.email": "test@example.test",
        });
        fs::create_dir_all(home.join(".dolt")).expect("make Dolt's folder");
        fs::write(home.join(".dolt/config_global.json"), config.to_string())
            .expect("write Dolt's settings");

        // Dolt cannot pick a port itself.
        let port = TcpListener::bind("127.0.0.1:0")
            .and_then(|listener| listener.local_addr())
            .expect("find a free port")
            .port();
        let log = fs::File::create(home.join("dolt.log")).expect("make Dolt's log");
        let process = isolated(program, home)
            .args(["sql-server", "--host", "127.0.0.1", "--port"])
            .arg(port.to_string())
            .current_dir(home.join("data"))
            .stdout(log.try_clone().expect("share Dolt's log"))
            .stderr(log)
            .spawn()
            .expect("run dolt");
        let mut server = Self { process, port };

        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            let running = matches!(server.process.try_wait(), Ok(None));
            assert!(
                running && Instant::now() < deadline,
                "dolt sql-server did not start:\n{}",
                fs::read_to_string(home.join("dolt.log")).unwrap_or_default()
            );
            thread::sleep(Duration::from_millis(20));
        }
        server
    }
}

impl Drop for SqlServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn bd_version(bd: &Path, home: &Path) -> String {
    let output = isolated(bd, home)
        .args(["version", "--json"])
        .output()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", bd.display()));
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match answer["version"].as_str() {
        Some(version) => version.into(),
        None => panic!("bd did not give its version: {output:?}"),
    }
}

fn isolated(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap_or_default())
        .env("HOME", home)
        .env("BD_DISABLE_METRICS", "1")
        .env("DOLT_DISABLE_EVENT_FLUSH", "1")
        .current_dir(home)
        .stdin(Stdio::null());
    command
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).expect("make the path absolute")
}
