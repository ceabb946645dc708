//! The tripwire for `opcache.huge_code_pages`, under which PHP copies its own code.
//!
//! OPcache copies right after it has registered its settings. It is often in another file, so the
//! tripwire is on PHP's handler of Boolean settings, and waits for this one to be on.

use anyhow::{Result, ensure};

use super::{
    functions,
    offsets::{ini_definition, ini_entry, string},
};
use crate::{
    binary::Binary,
    code::locate,
    probe::{Condition, Tripwire, Value, argument},
};

const HANDLER: &str = "OnUpdateBool";
const SETTING: &str = "opcache.huge_code_pages";
/// A condition compares one word of the name. The first is the same for all of OPcache's settings.
const COMPARED_FROM: usize = 8;

pub fn tripwire(binary: &Binary) -> Result<Option<Tripwire>> {
    let handler = if binary.defines(HANDLER) {
        locate::symbol(binary, HANDLER)?
    } else if functions::is_in(binary) && locate::has_string(binary, SETTING) {
        // A stripped build can load no extension, so it copies only if it has OPcache in itself.
        let name = format!("{SETTING}\0");
        locate::listed_with(binary, &name, ini_definition::ON_MODIFY)?.one()?.named(HANDLER)
    } else {
        return Ok(None);
    };
    ensure!(
        locate::abi(binary).word_bytes == 8,
        "ugc can read PHP's settings only in a 64-bit build"
    );
    let started = functions::started_flag(binary)?;
    let (name, new_value) = (argument(0).load(ini_entry::NAME), argument(1));
    let compared = bytemuck::pod_read_unaligned(&SETTING.as_bytes()[COMPARED_FROM..][..8]);
    let conditions = [
        Condition::Is(name.clone().load(string::LEN as i32), SETTING.len() as u64),
        Condition::Is(name.load(string::VAL as i32 + COMPARED_FROM as i32), compared),
        // PHP's parser has turned every word for "off" into "" or "0".
        Condition::HasAnyOf(new_value.load(string::VAL as i32).byte(), u64::from(!b'0')),
        // A pool of php-fpm may set it later, in its workers, to no effect.
        Condition::Is(Value::global(started).byte(), 0),
    ];
    Tripwire::new(binary, handler.code.start, &conditions, Some(started)).map(Some)
}
