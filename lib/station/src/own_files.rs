//! Reading the settings, and the files that they name, whatever the root has checked out.
//!
//! On the base branch such a file is simply the one in the root checkout. On any other branch it is
//! the base's, with the edits that a person has made and not committed. So checking out an agent's
//! branch to review it changes no setting.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use grid_model::settings::{FILE_NAME, Settings};
use grid_model::{Code, text};
use grid_sys::{Env, Run, shell, store};

use crate::branches::OwnBranches;
use crate::repository::Repository;
use crate::station::Station;

/// The names of the default branch, in a clone that does not know the remote's.
const USUAL_BRANCHES: [&str; 2] = ["main", "master"];

/// A root checkout, from which a person's own files are read.
pub(crate) struct RootCheckout<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) env: &'a Env,
}

impl RootCheckout<'_> {
    /// The text of the file at `path` from the root, if there is such a file.
    pub(crate) fn read(&self, path: &Path) -> Result<Option<String>> {
        let on_disk = self.read_from_disk(path)?;
        let Some(name) = tracked_name(path) else { return Ok(on_disk) };
        if self.is_on_base() {
            return Ok(on_disk);
        }
        let checked_out = self.text_at("HEAD", &name)?;
        let base = self.base()?;
        let of_base = match &base {
            Some(base) => self.text_at(base, &name)?,
            None => None,
        };
        if checked_out == of_base {
            return Ok(on_disk);
        }
        let (Some(checked_out), Some(on_disk)) = (&checked_out, &on_disk) else {
            // A file that only the disk has is a person's own, and so is the deletion of one.
            return Ok(if checked_out.is_none() { on_disk.or(of_base) } else { None });
        };
        let on_disk = on_disk.replace("\r\n", "\n");
        match of_base {
            Some(of_base) if on_disk == *checked_out => Ok(Some(of_base)),
            Some(of_base) => Ok(Some(self.with_edits(&name, &of_base, checked_out, &on_disk)?)),
            None if self.is_from_a_bead(&name)? => {
                bail!(refusal(&name, "comes from a bead's branch"))
            }
            // A person is bringing the file in, on a branch of their own.
            None => Ok(Some(on_disk)),
        }
    }

    /// Whether the checked-out commit has the file, and has it otherwise than the base.
    fn differs_from_base(&self, name: &str) -> Result<bool> {
        let Some(checked_out) = self.object(&format!("HEAD:{name}"))? else { return Ok(false) };
        let Some(base) = self.base()? else { return Ok(true) };
        Ok(self.object(&format!("{base}:{name}"))? != Some(checked_out))
    }

    fn read_from_disk(&self, path: &Path) -> Result<Option<String>> {
        let path = self.repository.root.join(path);
        if store::exists(&path)? { Ok(Some(store::read_text(&path)?)) } else { Ok(None) }
    }

    /// Whether the default branch is checked out, or one that the settings name as the base. This
    /// runs no git, and says no where git's files do not tell.
    fn is_on_base(&self) -> bool {
        let Ok(Some(git_dir)) = Repository::git_dir_of(&self.repository.root) else { return true };
        let Some(branch) = symbolic_ref(&git_dir.join("HEAD"), "refs/heads/") else { return false };
        if self.default_branches().contains(&branch) {
            return true;
        }
        let settings = self.read_from_disk(FILE_NAME.as_ref()).ok().flatten();
        !OwnBranches::of(&self.repository.common).contains(&branch)
            && settings.and_then(base_in) == Some(branch)
    }

    fn default_branches(&self) -> Vec<String> {
        let remote_head = self.repository.common.join("refs/remotes/origin/HEAD");
        let mut branches = Vec::from_iter(symbolic_ref(&remote_head, "refs/remotes/origin/"));
        branches.extend(USUAL_BRANCHES.map(String::from));
        branches
    }

    /// The ref of the default branch or, if the settings there name another base, of that.
    fn base(&self) -> Result<Option<String>> {
        let Some(default) = self.first_existing(&self.default_branches())? else { return Ok(None) };
        let named = self.text_at(&default, FILE_NAME)?.and_then(base_in);
        Ok(self.first_existing(named.as_slice())?.or(Some(default)))
    }

    /// The local branch comes before the remote's, since it has the person's own commits.
    fn first_existing(&self, branches: &[String]) -> Result<Option<String>> {
        for branch in branches {
            for name in [format!("refs/heads/{branch}"), format!("refs/remotes/origin/{branch}")] {
                if self.object(&name)?.is_some() {
                    return Ok(Some(name));
                }
            }
        }
        Ok(None)
    }

    fn git(&self, args: &[&str]) -> Run {
        let timeout = Settings::default().git.timeout.0;
        Run::new("git", &self.repository.root, self.env.for_tools(), timeout).args(args)
    }

    /// The content of the object that git knows by this name, if there is one.
    fn object(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let request =
            self.git(&["cat-file", "--batch", "--follow-symlinks"]).stdin(format!("{name}\n"));
        let answer = request.checked(Code::GitFailed)?.stdout;
        // The answer is `ID TYPE SIZE`, and then the content and a line break.
        let header = answer.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let words = header.split(|byte| *byte == b' ').count();
        let is_found = words == 3 && !header.ends_with(b" missing");
        Ok(if is_found { Some(answer[header.len() + 1..answer.len() - 1].into()) } else { None })
    }

    fn text_at(&self, commit: &str, name: &str) -> Result<Option<String>> {
        let Some(bytes) = self.object(&format!("{commit}:{name}"))? else { return Ok(None) };
        let mut decoded = String::new();
        text::decoded(&bytes[..]).read_to_string(&mut decoded)?;
        Ok(Some(decoded.replace("\r\n", "\n")))
    }

    /// Whether the commit that last changed the file is on one of grid's branches.
    fn is_from_a_bead(&self, name: &str) -> Result<bool> {
        let last_change = self.git(&["--literal-pathspecs", "rev-list", "-1", "HEAD", "--", name]);
        let commit = last_change.checked(Code::GitFailed)?.text();
        let list = self.git(&["for-each-ref", "--format=%(refname)", "--contains", &commit]);
        let own = OwnBranches::of(&self.repository.common);
        let patterns = own.prefixes().into_iter().flat_map(|prefix| {
            [format!("refs/heads/{prefix}"), format!("refs/remotes/*/{prefix}**")]
        });
        let names = list.args(patterns).checked(Code::GitFailed)?.text();
        let mut branches = names.lines().filter_map(|name| {
            name.strip_prefix("refs/heads/").or_else(|| name.splitn(4, '/').nth(3))
        });
        Ok(branches.any(|branch| own.contains(branch)))
    }

    /// The base's text, with the edits that lead from the text that was checked out to that on disk.
    fn with_edits(
        &self,
        name: &str,
        of_base: &str,
        checked_out: &str,
        on_disk: &str,
    ) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let mut merge = self.git(&["merge-file", "--stdout"]);
        for (file, text) in [("base", of_base), ("checked-out", checked_out), ("edited", on_disk)] {
            fs::write(folder.path().join(file), text)?;
            merge = merge.arg(folder.path().join(file));
        }
        let merged = merge.output()?;
        if !merged.status.success() {
            bail!(refusal(name, "has edits to lines that differ from the base's"));
        }
        Ok(String::from_utf8(merged.stdout)?)
    }
}

fn refusal(name: &str, what: &str) -> grid_model::Problem {
    Code::BadSettings
        .error(format!("{name} {what}, and nothing that is unmerged becomes a setting"))
        .hint("switch the root checkout back to the base branch")
}

/// The name that git would have for a path from the root. A path that leaves the root has none.
fn tracked_name(path: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(parts.join("/")).filter(|name| !name.is_empty() && !name.contains('\n'))
}

/// What a file such as `HEAD` points to, without the prefix.
fn symbolic_ref(file: &Path, prefix: &str) -> Option<String> {
    let content = fs::read_to_string(file).ok()?;
    Some(content.trim_end().strip_prefix("ref: ")?.strip_prefix(prefix)?.into())
}

/// The base that the text of some settings names for its own checkout.
fn base_in(source: String) -> Option<String> {
    let settings: Settings = toml::from_str(&source).ok()?;
    Some(settings.substation_of_own_checkout()?.base.as_deref()?.into())
}

impl Station {
    /// The text of a person's own file in a root checkout, if there is such a file.
    pub fn read_own_file(&self, repository: &Repository, path: &Path) -> Result<Option<String>> {
        RootCheckout { repository, env: &self.env }.read(path)
    }

    /// Whether `grid.toml` in the root checkout is not the one in force.
    pub fn has_other_settings_checked_out(&self) -> bool {
        let on_disk = store::read_text(&self.repository.root.join(FILE_NAME)).unwrap_or_default();
        on_disk.lines().ne(self.source.lines())
    }

    /// The files of the root checkout that the settings name, as paths from there. Those that verify
    /// and set-up name are the project's own code, and are not among them.
    pub fn files_named_in_settings(&self) -> Vec<String> {
        let Settings { agent, land, notify, .. } = &self.settings;
        let mut words: Vec<&str> = Vec::from_iter(agent.prompt.as_deref().and_then(Path::to_str));
        for program in [&agent.claude, &agent.codex, &agent.pi, &agent.acp] {
            words.extend(program.command.iter().chain(&program.args).map(String::as_str));
        }
        let commands = [&agent.command, &agent.args, &land.forge_command];
        words.extend(commands.into_iter().flatten().map(String::as_str));
        words.extend(notify.command.iter().flat_map(|command| words_of(command)));
        let mut names: Vec<_> =
            words.into_iter().filter_map(|word| self.file_named_by(word)).collect();
        names.sort();
        names.dedup();
        names
    }

    /// The folder with the base's version of files that the checked-out branch has changed.
    pub(crate) fn own_copies(&self) -> PathBuf {
        self.home.join("cache/own")
    }

    fn file_named_by(&self, word: &str) -> Option<String> {
        let root = &self.repository.root;
        let path = Path::new(word).strip_prefix(root).unwrap_or(word.as_ref());
        tracked_name(path).filter(|name| root.join(name).is_file())
    }

    /// A word of a command that runs in the root checkout. If it names a file that the checked-out
    /// branch has changed, the result names a copy of the base's.
    pub fn own_argument(&self, word: &str) -> Result<String> {
        let checkout = RootCheckout { repository: &self.repository, env: &self.env };
        let Some(name) = self.file_named_by(word) else { return Ok(word.into()) };
        if checkout.is_on_base() || !checkout.differs_from_base(&name)? {
            return Ok(word.into());
        }
        let Some(text) = checkout.read(name.as_ref())? else { return Ok(word.into()) };
        if checkout.read_from_disk(name.as_ref())?.as_ref() == Some(&text) {
            return Ok(word.into());
        }
        let copy = self.own_copies().join(text::digest(text.as_bytes())?).join(&name);
        if !copy.exists() {
            store::write_bytes(&copy, text.as_bytes())?;
        }
        fs::set_permissions(&copy, fs::Permissions::from_mode(0o700))?;
        Ok(copy.to_string_lossy().into())
    }

    /// Like [`own_argument`](Self::own_argument), for a command that runs in a worktree. Only a
    /// full path leads into the root checkout from there.
    pub fn own_argument_in_worktree(&self, word: &str) -> Result<String> {
        let after_variable =
            word.strip_prefix("$GRID_ROOT/").or(word.strip_prefix("${GRID_ROOT}/"));
        let path = after_variable.map_or(word.into(), |name| self.repository.root.join(name));
        if path.is_relative() {
            return Ok(word.into());
        }
        let own = self.own_argument(&path.to_string_lossy())?;
        Ok(if Path::new(&own) == path { word.into() } else { own })
    }
}

/// A shell command with each word as `own_argument` gives it.
pub fn own_shell_command(
    command: &str,
    own_argument: impl Fn(&str) -> Result<String>,
) -> Result<String> {
    let mut own_command = String::new();
    for piece in command.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        let bare = word.replace(['"', '\''], "");
        let own = own_argument(&bare)?;
        if own == bare {
            own_command += piece;
        } else {
            own_command += &(shell::quoted(&own) + &piece[word.len()..]);
        }
    }
    Ok(own_command)
}

fn ends_word(character: char) -> bool {
    character.is_whitespace() || ";&|()<>".contains(character)
}

fn words_of(command: &str) -> impl Iterator<Item = &str> {
    command.split(ends_word).map(|word| word.trim_matches(['"', '\'']))
}
