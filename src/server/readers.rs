//! Which users of this machine may read without the token: those who could open the file.

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Linux lists every TCP socket in these, with its owner.
const SOCKET_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];

pub struct LocalReaders {
    pub db: PathBuf,
    pub server: SocketAddr,
}

impl LocalReaders {
    /// Whether the user who connected from `client` could read the database without this server.
    pub async fn include(&self, client: SocketAddr) -> bool {
        if is_public(&self.db) {
            return true;
        }
        let own = rustix::process::geteuid().as_raw();
        let owner = self.db.metadata().map_or(own, |file| file.uid());
        self.user_of(client).await.is_some_and(|user| [0, own, owner].contains(&user))
    }

    pub async fn started_server(&self, client: SocketAddr) -> bool {
        self.user_of(client).await == Some(rustix::process::geteuid().as_raw())
    }

    async fn user_of(&self, client: SocketAddr) -> Option<u32> {
        for table in SOCKET_TABLES {
            let text = tokio::fs::read_to_string(table).await.unwrap_or_default();
            for line in text.lines() {
                let fields: Vec<_> = line.split_whitespace().collect();
                // A socket that its process has closed has no inode, and is listed as root's.
                if let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..]
                    && inode != "0"
                    && is_address(local, client)
                    && is_address(remote, self.server)
                {
                    return user.parse().ok();
                }
            }
        }
        None
    }
}

/// Whether everybody may read the file, and enter each folder above it.
fn is_public(file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else { return false };
    let allows = |path: &Path, bits| path.metadata().is_ok_and(|it| it.mode() & bits == bits);
    allows(&file, 0o044) && file.ancestors().skip(1).all(|folder| allows(folder, 0o011))
}

fn is_address(listed: &str, address: SocketAddr) -> bool {
    let Some((host, port)) = listed.split_once(':') else { return false };
    u16::from_str_radix(port, 16) == Ok(address.port())
        && parse_host(host) == Some(address.ip().to_canonical())
}

/// The tables give an address as 32-bit words in hexadecimal, each in the machine's byte order.
fn parse_host(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(hex.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => Some(v4.into()),
        Err(_) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}
