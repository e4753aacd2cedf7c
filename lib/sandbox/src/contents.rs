//! Working out all that one sandbox has: its files, its environment and its network.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use grid_agents::needs::{Login, Needs, NeedsSetup, PLACEHOLDER};
use grid_agents::{Choice, ProviderSetup};
use grid_git::PrivateGit;
use grid_model::HostRule;
use grid_station::{Purpose, SandboxPlan, SandboxedAgent, resolved};
use grid_sys::relay::{FileText, SOCKET_VARIABLE};
use grid_sys::{Env, program, store};

use crate::network::{self, KeptKey, Network};
use crate::outside_programs::{BD_ROLE, TOOLS};
use crate::package_managers::{self, PUBLIC_REGISTRIES, addresses_in};
use crate::system;
use crate::toolchains::Toolchains;
use crate::transcripts::OwnTranscripts;
use crate::view::View;

pub(crate) const INNER_PROGRAM: &str = "/run/grid/grid-sandbox";
pub(crate) const INNER_SOCKET: &str = "/run/grid/socket";

pub(crate) struct Contents {
    pub(crate) view: View,
    pub(crate) env: Env,
    /// Files that the first process writes, in folders that are the sandbox's own.
    pub(crate) files: Vec<FileText>,
    pub(crate) network: Network,
    pub(crate) login: Option<Box<dyn Login>>,
    pub(crate) transcripts: Option<OwnTranscripts>,
}

impl Contents {
    pub(crate) fn gather(
        plan: &SandboxPlan,
        argv: &[OsString],
        outer_env: &Env,
        own: &Path,
        git: &PrivateGit,
    ) -> Result<Self> {
        let home = outer_env
            .get("HOME")
            .map(Path::new)
            .filter(|it| it.is_absolute() && it.parent().is_some());
        let home = home.unwrap_or("/tmp/home".as_ref());
        let mut contents = Self {
            view: View::default(),
            env: inner_env(plan, outer_env, home),
            files: package_managers::user_settings(outer_env, home),
            network: Network::new(plan, outer_env),
            login: None,
            transcripts: None,
        };
        contents.add_registries(plan);
        contents.files.push((home.join(".gitconfig"), git.borrowed.user_config.clone()));

        system::add_system(&mut contents.view);
        system::add_user(&mut contents.view, home, &git.scratch)?;
        contents.view.put_home(home);
        package_managers::add_caches(&mut contents.view, &mut contents.env, &plan.caches, home)?;
        contents.add_programs(plan, home, own, &git.scratch)?;
        contents.add_what_is_granted(plan, home);
        if let Purpose::Agent(agent) = &plan.purpose {
            contents.add_agent(agent, plan, argv, outer_env, home)?;
        }
        contents.add_repository(plan, home, git)?;
        contents.view.read_at(own, INNER_PROGRAM.as_ref());
        contents.view.write_at(&git.scratch.join("socket"), INNER_SOCKET.as_ref());

        // Where the user has opened the real file, that counts.
        let view = &contents.view;
        contents.files.retain(|(path, _)| view.is_scratch(path));
        Ok(contents)
    }

    /// The root checkout is open only where it is named itself, and not for lying in a folder that is.
    fn add_what_is_granted(&mut self, plan: &SandboxPlan, home: &Path) {
        for path in &plan.write {
            // A cache that is named may not have been made yet.
            let _ = store::make_dir(path);
            self.view.grant(path, true);
        }
        for path in &plan.read {
            // A path in an open folder needs no mount, unless it lies in a part that stays hidden.
            let lies_in = |folders: &[PathBuf]| folders.iter().any(|it| path.starts_with(it));
            if !lies_in(&plan.write) || lies_in(&plan.hidden) || path.starts_with(&plan.root) {
                self.view.grant(path, false);
            }
        }
        if !plan.read.contains(&plan.root) && !plan.write.contains(&plan.root) && plan.root != home
        {
            self.view.hide(&plan.root);
        }
    }

    fn add_registries(&mut self, plan: &SandboxPlan) {
        self.allow_hosts(PUBLIC_REGISTRIES.split_whitespace());
        let mut settings = package_managers::other_settings(&plan.root);
        settings.extend(self.files.iter().map(|(_, text)| text.clone()));
        for (name, value) in self.env.iter() {
            // What `agent.pass_env` names is for the tests, which may have any address in it.
            if is_about_registry_or_model(&name.to_string_lossy()) {
                settings.push(format!("url={}", value.display()));
            }
        }
        self.network.allow(settings.iter().flat_map(|text| addresses_in(text)).map(HostRule::from));
    }

    fn allow_hosts<'a>(&mut self, hosts: impl IntoIterator<Item = &'a str>) {
        self.network.allow(hosts.into_iter().filter_map(|host| host.parse().ok()));
    }

    fn add_programs(
        &mut self,
        plan: &SandboxPlan,
        home: &Path,
        own: &Path,
        scratch: &Path,
    ) -> Result<()> {
        let mut toolchains = Toolchains { view: &mut self.view, home };
        toolchains.add_all(&self.env, &[&plan.hidden[..], &plan.write].concat());
        toolchains.add_downloaded_programs(&mut self.env);
        if let Purpose::Agent(agent) = &plan.purpose
            && let Some(program) =
                agent.command.first().and_then(|it| self.env.which(it, &plan.worktree))
            && !program.starts_with(&plan.worktree)
        {
            toolchains.add_program(&program);
        }
        for tool in TOOLS {
            self.view.read(program::sibling(own, tool, &self.env));
        }
        // The real bd needs the ledger's files or its server, and could change anything with either.
        if let Some(bd) = self.env.which("bd", &plan.worktree) {
            let stand_in = scratch.join("bd");
            fs::write(&stand_in, format!("#!/bin/sh\nexec {INNER_PROGRAM} {BD_ROLE} \"$@\"\n"))?;
            fs::set_permissions(&stand_in, Permissions::from_mode(0o755))?;
            let program = if bd.is_symlink() { resolved(&bd) } else { bd };
            self.view.read_at(&stand_in, &program);
        }
        Ok(())
    }

    fn add_agent(
        &mut self,
        sandboxed: &SandboxedAgent,
        plan: &SandboxPlan,
        argv: &[OsString],
        env: &Env,
        home: &Path,
    ) -> Result<()> {
        let agent = grid_agents::agent(sandboxed.kind);
        let args = argv.iter().skip(sandboxed.command.len()).map(|it| it.to_string_lossy().into());
        let choice = Choice {
            kind: sandboxed.kind,
            args: args.collect(),
            ..Choice::command(&sandboxed.command)
        };
        let provider = ProviderSetup { choice: &choice, env, root: &plan.root };
        let credentials = agent.credentials(&provider);
        self.allow_hosts(credentials.hosts());
        for file in credentials.files() {
            self.view.read(home.join(file));
        }
        // A variable of the agent's may name a file, such as a cloud's credentials.
        for name in grid_agents::FILE_VARIABLES {
            self.view.read(env.get(name).unwrap_or_default());
        }
        let mut needs = agent.needs(&NeedsSetup { provider, worktree: &plan.worktree });
        let shared_folder = needs.shared_transcripts.take();
        if let (Some(inside), Some(real)) = (&needs.conversations, &sandboxed.conversations) {
            store::make_dir(real)?;
            // In a folder that the user has opened, nothing is mounted where nothing is yet.
            if !self.view.is_scratch(inside) {
                store::make_dir(inside)?;
            }
            self.view.write_at(real, inside);
        }
        self.add_needs(needs, env)?;
        let resumed = sandboxed.conversation.as_ref().and_then(|id| agent.transcript(env, id));
        if let Some(folder) = shared_folder {
            let transcripts = OwnTranscripts::begin(&folder, &plan.worktree, resumed.as_deref())?;
            self.view.write_at(&transcripts.own, &folder);
            self.transcripts = Some(transcripts);
        } else if let Some(resumed) = resumed {
            self.view.write_at(&resumed, &resumed);
        }
        Ok(())
    }

    fn add_needs(&mut self, needs: Needs, outer_env: &Env) -> Result<()> {
        self.view.scratch(needs.folder.unwrap_or_default());
        for path in needs.read {
            self.view.read(path);
        }
        for folder in needs.write {
            store::make_dir(&folder)?;
            self.view.write_at(&folder, &folder);
        }
        // The agent's own settings and login are copies, whatever the user has opened.
        for path in needs
            .files
            .iter()
            .map(|(path, _)| path.as_path())
            .chain(needs.login.iter().map(|it| it.file()))
        {
            self.view.forget(path);
        }
        self.files.extend(needs.files);
        for (name, value) in &needs.variables {
            if value.is_empty() {
                self.env.remove([name.as_str()]);
            } else {
                self.env.set(name, value);
            }
        }
        self.allow_hosts(needs.hosts.split_whitespace());
        self.network.allow(addresses_in(&needs.settings).into_iter().map(HostRule::from));
        if let Some(route) = needs.key_route {
            let key = outer_env.get(&route.variable).unwrap_or_default();
            // Another variable may hold the same key.
            for (name, _) in outer_env.iter().filter(|(_, value)| *value == key) {
                self.env.set(&name.to_string_lossy(), PLACEHOLDER);
            }
            self.network.keep_key(KeptKey { key: key.to_string_lossy().into(), url: route.url });
        }
        self.login = needs.login;
        Ok(())
    }

    /// Nothing that the user opens shows the real git directory, the station or another worktree.
    fn add_repository(&mut self, plan: &SandboxPlan, home: &Path, git: &PrivateGit) -> Result<()> {
        let view = &mut self.view;
        for folder in &plan.hidden {
            view.hide(folder);
        }
        view.write_at(&git.path, &plan.common);
        view.write_at(&plan.worktree, &plan.worktree);
        view.read_at(&plan.worktree.join(".git"), &plan.worktree.join(".git"));
        for (real, inside) in &git.borrowed.paths {
            view.read_at(real, inside);
        }
        for named in &git.borrowed.named_files {
            let path: PathBuf =
                named.strip_prefix("~").map_or(named.clone(), |rest| home.join(rest));
            if !path.starts_with(&plan.common) {
                view.read(path);
            }
        }
        Ok(())
    }
}

fn is_about_registry_or_model(variable: &str) -> bool {
    let name = variable.to_uppercase();
    let is_of = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
    is_of("PIP_ UV_ NPM_CONFIG_ YARN_ GOPROXY CARGO_REGISTR")
        || (grid_agents::is_providers_variable(variable)
            && (name.contains("URL") || name.contains("ENDPOINT") || name.ends_with("_HOST")))
}

fn inner_env(plan: &SandboxPlan, outer: &Env, home: &Path) -> Env {
    let mut env = if plan.purpose == Purpose::Filter { outer.basics() } else { outer.clone() };
    env.remove(["GIT_CONFIG_GLOBAL"]);
    env.set("HOME", home);
    env.set("TMPDIR", "/tmp");
    env.set(SOCKET_VARIABLE, INNER_SOCKET);
    network::point_at_proxy(&mut env);
    env
}
