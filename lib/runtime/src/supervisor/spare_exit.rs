//! Room for an attempt's exit, taken before its agent starts.
//!
//! A success that is not recorded is paid for again. This file needs no free block and no path, so
//! it can be written when the disk has filled up or the station has been moved.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use grid_model::report::Exit;
use grid_sys::store;
use rustix::fs::{AtFlags, renameat, unlinkat};

use crate::attempt::layout::EXIT;

const NAME: &str = ".spare-exit";
/// An exit is smaller than this, but for a very long summary.
const BYTES: usize = 16 << 10;

pub(super) struct SpareExit {
    folder: File,
    file: File,
}

impl SpareExit {
    pub(super) fn reserve(folder: &Path) -> Result<Self> {
        let mut file = File::create(folder.join(NAME))?;
        file.write_all(&[b' '; BYTES])?;
        Ok(Self { folder: File::open(folder)?, file })
    }

    pub(super) fn record(&self, exit: &Exit) -> Result<()> {
        let mut bytes = store::encode(exit)?;
        if bytes.len() > BYTES {
            bytes = store::encode(&Exit { summary: None, ..exit.clone() })?;
        }
        self.file.write_all_at(&bytes, 0)?;
        self.file.set_len(bytes.len() as u64)?;
        self.file.sync_all()?;
        renameat(&self.folder, NAME, &self.folder, EXIT)?;
        Ok(self.folder.sync_all()?)
    }
}

impl Drop for SpareExit {
    fn drop(&mut self) {
        let _ = unlinkat(&self.folder, NAME, AtFlags::empty());
    }
}
