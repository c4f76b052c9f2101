//! Tests the limits on the texts of a merge.

use super::{MIB, make_fifo, nested, pcc_with_memory_cap, write_sparse_file};
use crate::support::{Finished, World};

fn merge(world: &World) -> Finished {
    pcc_with_memory_cap(world, &["merge-file", "base", "ours", "theirs", "--path", "a.json"])
}

#[test]
fn a_file_that_git_could_not_merge_is_refused_unread() {
    let world = World::empty();
    for name in ["base", "ours"] {
        world.write(name, "mine\n");
    }
    write_sparse_file(&world, "theirs", 1024 * MIB + 1);
    merge(&world).refuses("larger than 1 GiB");
    make_fifo(&world, "theirs");
    merge(&world).refuses("not a plain file");
    assert_eq!(world.read("ours"), "mine\n");
}

#[test]
fn a_text_whose_tree_would_not_fit_keeps_gits_conflict() {
    let world = World::empty();
    for (rest, why) in [
        (format!("\"{}\"", "a".repeat(8 << 20)), "larger than 8 MiB"),
        ("1,".repeat(3 << 20) + "1", "more than 1000000 words and signs"),
        (nested(3 << 20), "more than 1000000 words and signs"),
    ] {
        for (name, start) in [("base", "1, 2"), ("ours", "3, 2"), ("theirs", "1, 4")] {
            world.write(name, format!("[{start},\n{rest}]\n"));
        }
        merge(&world).exits(1).says(why);
        let marked = format!("<<<<<<< ours\n[3, 2,\n=======\n[1, 4,\n>>>>>>> theirs\n{rest}]\n");
        assert!(world.read("ours") == marked, "{why}");
    }
}
