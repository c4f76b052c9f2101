use pcc_merge::proposal::*;
fn main() {
    for dir in std::env::args().skip(1) {
        let dir = std::path::PathBuf::from(dir);
        let find = |n: &str| std::fs::read_dir(&dir).unwrap().map(|e| e.unwrap().path()).find(|p| p.file_name().unwrap().to_str().unwrap().starts_with(n)).unwrap();
        let t = ["base", "ours", "theirs"].map(|n| std::fs::read(find(n)).unwrap());
        let path = std::fs::read_to_string(dir.join("path")).unwrap_or_else(|_| find("base").to_str().unwrap().trim_end_matches(".txt").to_owned());
        let name = dir.file_name().unwrap().to_str().unwrap();
        match propose(path.trim().as_ref(), t.each_ref().map(Vec::as_slice), Side::Ours) {
            Ok(text) => { println!("OK {name}"); std::fs::write(format!("/tmp/tested/out/{name}"), text).unwrap() }
            Err(e) => println!("NO {name} {e:?}"),
        }
    }
}
