//! An increment's file of all rules, as blocks of items in the order of their positions.

use terse_model::Rule;
use terse_protocol::Item;

use crate::block::{self, BlockReader};
use crate::file::File;
use crate::{Error, Store};

const RULES_PER_BLOCK: usize = 4096;
const READ_BYTES: u64 = 8 << 20;

/// `rules` are sorted by position.
pub(crate) async fn write(store: &Store, name: String, rules: &[Rule]) -> Result<File, Error> {
    let pack = |rules: &[Rule]| {
        let items = Vec::from_iter(rules.iter().cloned().map(Item::Rule));
        block::pack(&items).expect("a rule is short").0
    };
    File::create(store, name, rules.chunks(RULES_PER_BLOCK).flat_map(pack).collect()).await
}

pub(crate) async fn read(store: &Store, file: &File) -> Result<Vec<Item>, Error> {
    let (mut blocks, mut rules) =
        (BlockReader::new(store, &file.name, 0..file.bytes, READ_BYTES), Vec::new());
    while let Some((items, _)) = blocks.next::<Item>().await? {
        rules.extend(items);
    }
    blocks.check_hash(file.sha256).map(|()| rules)
}
