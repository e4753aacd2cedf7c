//! The socket by which a sandbox speaks to the process that keeps it.
//!
//! A connection begins with one byte that carries open files, and goes on in lines of JSON. A few
//! programs use it to have themselves run outside, on the same input and output.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::store;

/// Inside a sandbox, this names the socket.
pub const SOCKET_VARIABLE: &str = "GRID_SANDBOX_SOCKET";

/// A tool that has this set runs outside for a sandbox, and does only what an agent may do.
pub const RELAYED_VARIABLE: &str = "GRID_RELAYED";

/// The most files that one connection carries.
pub const MOST_FILES: usize = 200;

const LONGEST_MESSAGE: u64 = 64 << 20;

/// A program that is to run outside. Its stdin, stdout and stderr come with the connection.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub program: String,
    pub args: Vec<String>,
}

/// A file's path inside the sandbox, and its text.
pub type FileText = (PathBuf, String);

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub status: u8,
    /// Files for the caller to write before it exits.
    pub files: Vec<FileText>,
}

pub fn write_file((path, text): &FileText) -> Result<()> {
    store::write_private(path, text.as_bytes())
}

/// Has a program run outside, and returns its exit status. That program ends if this process does.
pub fn run_outside(socket: &Path, request: &Request) -> Result<u8> {
    let stream = UnixStream::connect(socket).context("the sandbox's keeper cannot be reached")?;
    send_files(&stream, &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;
    send(&stream, request)?;
    let reply: Reply =
        receive(&mut BufReader::new(stream))?.context("the sandbox's keeper gave no answer")?;
    for file in &reply.files {
        write_file(file)?;
    }
    Ok(reply.status)
}

pub fn send_files(stream: &UnixStream, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if !rights.push(SendAncillaryMessage::ScmRights(files)) {
        return Err(io::Error::other("too many files for one message"));
    }
    sendmsg(stream, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
    Ok(())
}

pub fn receive_files(stream: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())
    })?;
    let mut files = Vec::new();
    for message in rights.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            for file in received {
                // Unlike the original, the copy is not inherited by children.
                files.push(file.try_clone()?);
            }
        }
    }
    Ok(files)
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

/// The next message, or `None` once the other side has gone.
pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    if stream.take(LONGEST_MESSAGE).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&line)?))
}
