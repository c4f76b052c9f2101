//! Is git's filter for Git LFS, so that an image needs no `git-lfs`. It uses only the objects in the sandbox's own
//! store, and speaks the protocol that gitattributes(5) describes under "Long Running Filter Process".

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::sha256::Sha256;

const POINTER_START: &str = "version https://git-lfs.github.com/spec/v1\n";
const MAX_POINTER_BYTES: u64 = 1024;
const MAX_PACKET_BYTES: usize = 65516;

/// Filters files until git closes stdin. `store` is the repository's folder `lfs`.
pub fn serve_filter(store: &Path) -> io::Result<()> {
    let mut git =
        Packets { input: BufReader::new(io::stdin()), output: BufWriter::new(io::stdout()) };
    git.read_list()?;
    git.write_list(&["git-filter-server", "version=2"])?;
    git.read_list()?;
    git.write_list(&["capability=clean", "capability=smudge"])?;

    let scratch = store.join(format!("tmp/pcc-{}", std::process::id()));
    loop {
        let request = match git.read_list() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            request => request?,
        };
        // Git sends the whole file before it reads the answer, and the file may be larger than the memory.
        fs::create_dir_all(store.join("tmp"))?;
        let (hash, size) = git.receive_content(&scratch)?;
        let pointed_to =
            if size < MAX_POINTER_BYTES { hash_in_pointer(&fs::read(&scratch)?) } else { None };

        let is_clean = request.iter().any(|line| line == "command=clean");
        if is_clean && size > 0 && pointed_to.is_none() {
            let object = object_path(store, &hash);
            fs::create_dir_all(object.parent().unwrap_or(store))?;
            fs::rename(&scratch, object)?;
            git.send_content(
                format!("{POINTER_START}oid sha256:{hash}\nsize {size}\n").as_bytes(),
            )?;
            continue;
        }
        // A pointer whose object the host has not supplied, as in an older commit, stays a pointer.
        let wanted = if is_clean { None } else { pointed_to.map(|hash| object_path(store, &hash)) };
        git.send_content(File::open(
            wanted.filter(|path| path.exists()).unwrap_or(scratch.clone()),
        )?)?;
        fs::remove_file(&scratch)?;
    }
}

fn hash_in_pointer(content: &[u8]) -> Option<String> {
    let fields = str::from_utf8(content).ok()?.strip_prefix(POINTER_START)?;
    let hash = fields.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    let is_hash = hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_hash { Some(hash.to_owned()) } else { None }
}

fn object_path(store: &Path, hash: &str) -> PathBuf {
    store.join("objects").join(&hash[..2]).join(&hash[2..4]).join(hash)
}

/// A conversation with git in its pkt-line format.
struct Packets {
    input: BufReader<io::Stdin>,
    output: BufWriter<io::Stdout>,
}

impl Packets {
    /// Returns the next packet, or `None` for the flush packet that ends a list or a file.
    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut header = [0; 4];
        self.input.read_exact(&mut header)?;
        let length = usize::from_str_radix(&String::from_utf8_lossy(&header), 16)
            .map_err(io::Error::other)?;
        let Some(length) = length.checked_sub(header.len()) else { return Ok(None) };
        let mut packet = vec![0; length];
        self.input.read_exact(&mut packet)?;
        Ok(Some(packet))
    }

    fn read_list(&mut self) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        while let Some(packet) = self.read()? {
            lines.push(String::from_utf8_lossy(&packet).trim_end().to_owned());
        }
        Ok(lines)
    }

    /// Writes a file's content to a path, and returns its hash and its size.
    fn receive_content(&mut self, path: &Path) -> io::Result<(String, u64)> {
        let mut file = File::create(path)?;
        let mut hasher = Sha256::new();
        while let Some(packet) = self.read()? {
            hasher.update(&packet);
            file.write_all(&packet)?;
        }
        Ok((hasher.finish(), file.metadata()?.len()))
    }

    fn write(&mut self, packet: &[u8]) -> io::Result<()> {
        write!(self.output, "{:04x}", packet.len() + 4)?;
        self.output.write_all(packet)
    }

    fn write_list(&mut self, lines: &[&str]) -> io::Result<()> {
        for line in lines {
            self.write(format!("{line}\n").as_bytes())?;
        }
        self.output.write_all(b"0000")?;
        self.output.flush()
    }

    fn send_content(&mut self, mut content: impl Read) -> io::Result<()> {
        self.write_list(&["status=success"])?;
        let mut buffer = vec![0; MAX_PACKET_BYTES];
        while let length @ 1.. = content.read(&mut buffer)? {
            self.write(&buffer[..length])?;
        }
        // The first empty list ends the content, and the second leaves the status as it is.
        self.write_list(&[])?;
        self.write_list(&[])
    }
}
