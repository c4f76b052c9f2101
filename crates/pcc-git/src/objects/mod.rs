//! Blobs, trees, tree diffs and packs.
//!
//! Objects are read and written in this process. Git is asked only for one that cannot be read here, so that a partial
//! clone fetches it, and so that damage is reported in git's words.

mod changes;
mod diffstat;
mod import;
mod lfs;
mod pack;
mod partial_clone;
mod read;
mod reader;
mod search;
mod tree;
mod write;

pub use changes::Change;
pub(crate) use changes::ListingLimit;
pub use diffstat::FileChange;
pub use import::{IncomingPack, import_limit_error};
pub use lfs::LfsId;
pub(crate) use read::missing_object;
pub(crate) use reader::ObjectReader;
pub(crate) use tree::{EXECUTABLE_FILE, REGULAR_FILE, TREE};
pub use tree::{GITLINK, SYMLINK, TreeEntry};
