//! What a commit changes against the one that it was built on.

use std::io::{BufRead, BufReader};

use anyhow::Result;
use grid_model::text;

use crate::call::nul_fields;
use crate::repo::Repo;

#[derive(Clone, Debug, PartialEq)]
pub struct ChangedFile {
    /// For a file that has moved, its earlier path.
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeKind {
    Added,
    /// It has new lines, and has lost none.
    Extended,
    Edited,
    Moved,
    Deleted,
}

impl Repo<'_> {
    /// `range` is `FROM..TO`, or `BASE...TO` for the change since `TO` forked from that.
    pub fn changed_files(&self, range: &str) -> Result<Vec<ChangedFile>> {
        let diff =
            self.plain_git().subcommand("diff --no-ext-diff --no-textconv -z -M --raw --numstat");
        let output = diff.args([range, "--"]).or_fail(grid_model::Code::GitFailed)?;
        let mut fields = nul_fields(&output.stdout).map(String::from_utf8_lossy).peekable();
        let mut files = Vec::new();
        while let Some(header) = fields.next_if(|field| field.starts_with(':')) {
            let path = fields.next().unwrap_or_default().into_owned();
            let kind = match header.rsplit(' ').next().and_then(|status| status.chars().next()) {
                Some('A') => ChangeKind::Added,
                Some('D') => ChangeKind::Deleted,
                Some('R') => ChangeKind::Moved,
                _ => ChangeKind::Edited,
            };
            if kind == ChangeKind::Moved {
                fields.next();
            }
            files.push(ChangedFile { path, kind });
        }
        // The counts of lines follow, in the same order.
        for file in &mut files {
            let line = fields.next().unwrap_or_default();
            let counts: Vec<&str> = line.split('\t').take(2).collect();
            if file.kind == ChangeKind::Moved {
                fields.nth(1);
            } else if file.kind == ChangeKind::Edited
                && matches!(counts[..], [added, "0"] if added != "0")
            {
                file.kind = ChangeKind::Extended;
            }
        }
        Ok(files)
    }

    /// A digest of the lines that a change adds and removes, wherever in their files they are.
    pub fn change_id(&self, from: &str, to: &str) -> Result<String> {
        let diff = self
            .plain_git()
            .subcommand("diff --no-ext-diff --no-textconv --no-color --no-renames --binary -U0")
            .args([from, to, "--"]);
        diff.streamed(|patch| {
            let mut digest = String::new();
            for line in BufReader::new(patch).split(b'\n') {
                let line = line?;
                if !line.starts_with(b"@@") && !line.starts_with(b"index ") {
                    digest = text::digest([digest.as_bytes(), &line].concat().as_slice())?;
                }
            }
            Ok(digest)
        })
    }
}
