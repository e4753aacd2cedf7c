//! Reading many of git's objects in one call, exactly as a push would send them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use grid_model::Code;

use crate::call::{Git, path_of};
use crate::repo::Repo;

/// The name of what a commit has at a path.
pub(crate) fn path_in(commit: &str, path: &Path) -> OsString {
    let mut name = OsString::from(format!("{commit}:"));
    name.push(path);
    name
}

pub(crate) struct Object<'a> {
    pub(crate) id: &'a str,
    pub(crate) size: u64,
    /// What is left unread is skipped.
    pub(crate) content: &'a mut dyn Read,
}

pub(crate) struct Commit {
    pub(crate) id: String,
    pub(crate) parents: Vec<String>,
    pub(crate) message: String,
    pub(crate) changes: Vec<Change>,
}

pub(crate) struct Change {
    pub(crate) path: PathBuf,
    /// The id of the new content. A deletion has none, and neither has a submodule.
    pub(crate) blob: Option<String>,
    pub(crate) is_new: bool,
}

impl Repo<'_> {
    /// A push knows nothing of `git replace`.
    pub(crate) fn plain_git(&self) -> Git {
        self.git().arg("--no-replace-objects")
    }

    /// The ids of those of the named objects that exist.
    pub(crate) fn object_ids(
        &self,
        names: impl IntoIterator<Item = OsString>,
    ) -> Result<HashMap<OsString, String>> {
        let names: Vec<OsString> = names.into_iter().collect();
        let mut ids = HashMap::new();
        self.ask_for_objects("--batch-check", &names, |index, object| {
            ids.insert(names[index].clone(), object.id.to_owned());
            Ok(())
        })?;
        Ok(ids)
    }

    /// Hands each of the named objects that exists to `each`, with its place among the names. None
    /// is held in memory.
    pub(crate) fn read_objects(
        &self,
        names: &[OsString],
        each: impl FnMut(usize, Object) -> Result<()> + Send,
    ) -> Result<()> {
        self.ask_for_objects("--batch", names, each)
    }

    fn ask_for_objects(
        &self,
        option: &str,
        names: &[OsString],
        mut each: impl FnMut(usize, Object) -> Result<()> + Send,
    ) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let git = self
            .plain_git()
            // Above this size, git streams an object and does not load it.
            .with_config("core.bigFileThreshold=4m")
            .subcommand("cat-file --buffer -z")
            .arg(option);
        git.stdin_paths(names).streamed(|pipe| {
            let mut answers = BufReader::with_capacity(1 << 16, pipe);
            for (index, name) in names.iter().enumerate() {
                let Some((id, size)) = read_header(&mut answers, name)? else { continue };
                let sent = if option == "--batch" { size } else { 0 };
                let mut content = answers.by_ref().take(sent);
                each(index, Object { id: &id, size, content: &mut content })?;
                if option == "--batch" {
                    io::copy(&mut content, &mut io::sink())?;
                    answers.read_exact(&mut [0])?;
                }
            }
            Ok(())
        })
    }

    /// The commits that `git log` lists with these arguments, each with the files that it changes.
    pub(crate) fn commits(&self, arguments: &[String]) -> Result<Vec<Commit>> {
        let log = self
            .plain_git()
            .with_config("log.showSignature=false")
            .subcommand("log -z --raw --root --no-abbrev --no-renames --no-color --no-notes")
            .args(["--no-relative", "--ignore-submodules=none", "--encoding=UTF-8"])
            .arg("--format=%H %P%x00%B")
            .args(arguments)
            .arg("--")
            .or_fail(Code::GitFailed)?;
        parse_log(&log.stdout).context("git log printed something unexpected")
    }
}

/// Reads `ID TYPE SIZE`. For an object that it lacks, git repeats the name, which may span lines.
fn read_header(answers: &mut impl BufRead, name: &OsString) -> Result<Option<(String, u64)>> {
    let mut line = Vec::new();
    answers.read_until(b'\n', &mut line)?;
    let header = String::from_utf8_lossy(&line).into_owned();
    if let [id, "blob" | "tree" | "commit", size] =
        header.trim_end().split(' ').collect::<Vec<_>>()[..]
        && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        && let Ok(size) = size.parse()
    {
        return Ok(Some((id.into(), size)));
    }
    for _ in name.as_encoded_bytes().iter().filter(|byte| **byte == b'\n') {
        answers.read_until(b'\n', &mut line)?;
    }
    if !line.ends_with(b" missing\n") && !line.ends_with(b" submodule\n") {
        bail!(Code::GitFailed.error("git cat-file printed something unexpected"));
    }
    Ok(None)
}

/// A commit is its ids and its message, and a change is its modes and ids and then its path. Each
/// of those ends with a NUL.
fn parse_log(log: &[u8]) -> Option<Vec<Commit>> {
    let mut commits: Vec<Commit> = Vec::new();
    let mut fields = log.split(|byte| *byte == 0);
    while let Some(field) = fields.next() {
        let field = std::str::from_utf8(field).ok()?.trim();
        if field.starts_with(':') {
            commits.last_mut()?.changes.push(parse_change(field, fields.next()?)?);
        } else if !field.is_empty() {
            let mut ids = field.split(' ').map(String::from);
            let message = String::from_utf8_lossy(fields.next()?).into_owned();
            commits.push(Commit {
                id: ids.next()?,
                parents: ids.collect(),
                message,
                changes: Vec::new(),
            });
        }
    }
    Some(commits)
}

/// A row has a colon for each parent, a mode and then an id for each parent and for the result, and
/// a letter for each parent.
fn parse_change(row: &str, path: &[u8]) -> Option<Change> {
    let parents = row.bytes().take_while(|byte| *byte == b':').count();
    let words: Vec<&str> = row[parents..].split(' ').collect();
    let [.., id, letters] = words[..] else { return None };
    let has_content = !matches!(*words.get(parents)?, "000000" | "160000");
    Some(Change {
        path: path_of(path),
        blob: if has_content { Some(id.into()) } else { None },
        is_new: letters.bytes().all(|letter| letter == b'A'),
    })
}
