//! A file's bytes, as often as they are needed.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

const GZIP: [u8; 2] = [0x1f, 0x8b];

pub struct Input {
    file: File,
    is_gzip: bool,
}

impl Input {
    pub fn open(path: &Path) -> io::Result<Input> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() { Input::of(file) } else { Input::spool(file) }
    }

    /// Copies what can be read only once to a temporary file, which has no name.
    pub fn spool(stream: impl Read) -> io::Result<Input> {
        Input::of(copy(stream)?)
    }

    fn of(file: File) -> io::Result<Input> {
        let plain = Input { file, is_gzip: false };
        Ok(Input { is_gzip: plain.start(GZIP.len())? == GZIP, ..plain })
    }

    pub(crate) fn bytes(&self) -> Box<dyn Read + '_> {
        let stored = At { file: &self.file, offset: 0 };
        match self.is_gzip {
            true => Box::new(Gunzip(MultiGzDecoder::new(BufReader::new(stored)))),
            false => Box::new(stored),
        }
    }

    pub(crate) fn start(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes().take(most as u64).read_to_end(&mut start)?;
        Ok(start)
    }

    /// For a reader that must seek.
    pub(crate) fn into_file(self) -> io::Result<File> {
        if self.is_gzip { copy(self.bytes()) } else { Ok(self.file) }
    }
}

fn copy(mut stream: impl Read) -> io::Result<File> {
    let mut file = scratch()?;
    io::copy(&mut stream, &mut file)?;
    Ok(file)
}

pub(crate) fn scratch() -> io::Result<File> {
    tempfile::tempfile().map_err(|error| {
        let folder = std::env::temp_dir();
        io::Error::other(format!("cannot make a file in {} (TMPDIR): {error}", folder.display()))
    })
}

/// Keeps its own place, so that several can read one file.
pub(crate) struct At<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Says that it is the gzip which is at fault.
struct Gunzip<R>(R);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let explain = |error| io::Error::other(format!("its gzip is damaged or cut off: {error}"));
        self.0.read(buffer).map_err(explain)
    }
}
