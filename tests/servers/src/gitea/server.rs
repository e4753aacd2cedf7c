//! The one Gitea process that all the tests of a program share.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use ureq::Agent;

const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Server {
    pub address: SocketAddr,
    pub agent: Agent,
    /// Of `owner`, who administers the site.
    pub admin_token: String,
    /// Of `grid`, with no more scopes than the manual names.
    pub token: String,
    /// It ends when this program does, which closes its stdin.
    _process: Child,
}

impl Server {
    pub fn shared(program: &Path) -> &'static Self {
        static SHARED: OnceLock<Server> = OnceLock::new();
        SHARED.get_or_init(|| {
            // Another test may take the port before Gitea binds it.
            let started = Self::start(program).or_else(|_| Self::start(program));
            started.unwrap_or_else(|log| panic!("gitea did not start:\n{log}"))
        })
    }

    fn start(program: &Path) -> Result<Self, String> {
        let mut log = tempfile::tempfile().unwrap();
        let is_root = log.metadata().unwrap().uid() == 0;
        // Gitea will not run as root, and `nobody` may be shut out of root's folders.
        let parent = if is_root { "/tmp".into() } else { env::temp_dir() };
        let home =
            tempfile::Builder::new().prefix("grid-gitea-").tempdir_in(parent).unwrap().keep();
        // A copy written by this process could be busy in a child of another thread.
        let copied = Command::new("install").arg(program).arg(home.join("gitea")).status();
        assert!(copied.expect("run install").success(), "cannot copy gitea");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        fs::write(home.join("app.ini"), settings(&home, address)).unwrap();

        let mut command = Command::new("sh");
        command.args(["-c", include_str!("serve.sh")]).current_dir(&home).process_group(0);
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("HOME", &home).env("GITEA_WORK_DIR", &home).env("TMPDIR", &home);
        let output = || File::try_clone(&log).unwrap();
        command.stdin(Stdio::piped()).stdout(output()).stderr(output());
        if is_root {
            for path in [home.clone(), home.join("app.ini")] {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut process = command.spawn().expect("run sh");

        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent: Agent = config.max_redirects(0).timeout_global(Some(PATIENCE)).build().into();
        let token = |user: &str| {
            fs::read_to_string(home.join(format!("{user}.token"))).unwrap_or_default().trim().into()
        };
        let began = Instant::now();
        while process.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE {
            let (admin_token, token): (String, String) = (token("owner"), token("grid"));
            let ask = agent.get(format!("http://{address}/api/v1/user"));
            let ask = ask.header("authorization", format!("token {admin_token}"));
            if !token.is_empty() && ask.call().is_ok_and(|reply| reply.status() == 200) {
                return Ok(Self { address, agent, admin_token, token, _process: process });
            }
            thread::sleep(Duration::from_millis(100));
        }
        // `wait` closes its stdin first.
        process.wait().unwrap();
        let mut said = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut said)).unwrap();
        Err(said)
    }
}

/// Pages hold ten items, so that small tests have several. Queues in memory are quicker, but under load
/// one can take an item that it has handled for one that waits, and never check that pull request again.
fn settings(home: &Path, address: SocketAddr) -> String {
    let (home, port) = (home.display(), address.port());
    format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://{address}/\n\
         DISABLE_SSH = true\nOFFLINE_MODE = true\n\
         [database]\nDB_TYPE = sqlite3\nPATH = {home}/gitea.db\nSQLITE_JOURNAL_MODE = WAL\n\
         SQLITE_TIMEOUT = 60000\n\
         [security]\nINSTALL_LOCK = true\n\
         [api]\nMAX_RESPONSE_ITEMS = 10\n\
         [queue]\nTYPE = channel\n\
         [queue.pr_patch_checker]\nTYPE = level\n\
         [indexer]\nISSUE_INDEXER_TYPE = db\n\
         [cron.update_checker]\nENABLED = false\n\
         [log]\nLEVEL = Warn\n"
    )
}
