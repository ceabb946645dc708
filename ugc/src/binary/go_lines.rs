//! The function, file and line of an address in Go code, through any calls that were inlined there.
//! It is all in the tables by which the runtime prints its own backtraces.

use anyhow::{Context, Result, ensure};

use super::{Elf, elf::c_string, go_table::GoTable};

/// Which of a function's tables gives, for each address, its entry in the tree of inlined calls.
const INLINE_INDEX_TABLE: usize = 2;
/// The trees have no lengths. This much is read behind the start of the last.
const MAX_TREE_BYTES: u64 = 1 << 20;
/// These bound the work for one address. The names of generic functions can take kilobytes.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_INLINE_DEPTH: usize = 64;
const CHECKED_TREES: usize = 1000;

/// What differs between releases, beyond what [`GoTable`] knows.
struct Layout {
    /// Where the header has the offsets of the table of compilation units, of the files' names and
    /// of the tables of values, in words. The first format has none of those.
    parts: Option<usize>,
    /// How many bytes of a function's record lie between its entry and its list of tables.
    record_bytes: usize,
    /// Which of a function's data is its tree.
    tree: usize,
    /// Where `moduledata` has the address from which those data count, in words. Before that
    /// existed, a record held their addresses.
    data_base: Option<u64>,
    call: InlinedCall,
}

/// An entry of the tree: its size, and the offsets of its fields.
struct InlinedCall {
    bytes: usize,
    kind: usize,
    name: usize,
    parent_address: usize,
}

const CALL_1_12: InlinedCall = InlinedCall { bytes: 20, kind: 2, name: 12, parent_address: 16 };
const CALL_1_20: InlinedCall = InlinedCall { bytes: 16, kind: 0, name: 4, parent_address: 8 };

/// By the first byte of the table's magic.
const LAYOUTS: [(u8, Layout); 4] = [
    (0xfb, Layout { parts: None, record_bytes: 32, tree: 4, data_base: None, call: CALL_1_12 }),
    (0xfa, Layout { parts: Some(4), record_bytes: 36, tree: 3, data_base: None, call: CALL_1_12 }),
    (
        0xf0,
        Layout { parts: Some(5), record_bytes: 36, tree: 3, data_base: Some(38), call: CALL_1_12 },
    ),
    (
        0xf1,
        Layout { parts: Some(5), record_bytes: 40, tree: 3, data_base: Some(40), call: CALL_1_20 },
    ),
];

/// The fields of a function's record that have never moved, in `u32`s behind its entry.
const NAME: usize = 0;
const FILE_TABLE: usize = 4;
const LINE_TABLE: usize = 5;
const TABLE_COUNT: usize = 6;
const UNIT: usize = 7;

pub struct GoLines {
    table: GoTable,
    layout: &'static Layout,
    data_base: u64,
    /// The memory that holds all trees, and its address.
    trees: (u64, Vec<u8>),
    /// The kind of function that backtraces leave out. It is the last of an enum that keeps
    /// growing.
    wrapper_kind: u8,
}

pub struct Place<'a> {
    pub function: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

/// One function's entry, and where the rest of its record is.
#[derive(Clone, Copy)]
struct Record {
    entry: u64,
    fields: usize,
}

impl GoLines {
    pub fn read(elf: &Elf, table: GoTable) -> Result<Self> {
        let known = LAYOUTS.iter().find(|(magic, _)| table.bytes.first() == Some(magic));
        let (_, layout) = known.context("its format is unknown")?;
        let data_base = layout
            .data_base
            .map_or(Some(0), |at| elf.pointer_at(table.module.wrapping_add(8 * at)));
        let data_base = data_base.context("its module is incomplete")?;
        let mut lines = Self { table, layout, data_base, trees: (0, Vec::new()), wrapper_kind: 0 };

        let kinds = lines.records().filter_map(|record| lines.kind(record));
        lines.wrapper_kind = kinds.max().context("it has no functions")?;
        let trees = || lines.records().filter_map(|record| lines.tree_address(record));
        if let Some((first, last)) = trees().min().zip(trees().max()) {
            let bytes = elf.read_up_to(first, (last - first).saturating_add(MAX_TREE_BYTES));
            lines.trees = (first, bytes.context("its inlined calls are not in the file")?);
        }
        // A later release may move `data_base`, and wrong trees would give wrong names.
        let inliners = lines.records().filter(|&it| lines.tree_address(it).is_some());
        let is_sound = inliners.take(CHECKED_TREES).all(|it| lines.inlined_call(it, 0).is_some());
        ensure!(is_sound, "it keeps its inlined calls in a way that ugc does not know");
        Ok(lines)
    }

    /// The calls that are under way at `address`, innermost first.
    pub fn places(&self, mut address: u64) -> Option<Vec<Place<'_>>> {
        let record = self.record(self.table.function_at(address)?)?;
        let mut places = Vec::new();
        for _ in 0..MAX_INLINE_DEPTH {
            let index = self.listed_table(record, INLINE_INDEX_TABLE);
            let index = index.and_then(|table| self.value(record, table, address));
            let (function, kind, parent) = match index {
                Some(index) => self.inlined_call(record, index as usize)?,
                None => (self.name(self.field(record, NAME)?)?, self.kind(record)?, None),
            };
            if kind != self.wrapper_kind {
                let value = |table| self.value(record, self.field(record, table)?, address);
                let file = value(FILE_TABLE).and_then(|number| self.file(record, number));
                places.push(Place { function, file, line: value(LINE_TABLE) });
            }
            let Some(parent) = parent else { return Some(places) };
            address = parent;
        }
        None
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        (0..self.table.count).filter_map(|n| self.record(n))
    }

    fn record(&self, n: usize) -> Option<Record> {
        Some(Record {
            entry: self.table.entry(n)?,
            fields: self.table.record(n)? + self.table.width,
        })
    }

    fn u32_at(&self, offset: usize) -> Option<usize> {
        Some(self.table.number_at(offset, 4)? as usize)
    }

    /// The offset of one of the parts that [`Layout::parts`] lists.
    fn part(&self, n: usize) -> Option<usize> {
        self.layout.parts.map_or(Some(0), |first| self.u32_at(8 * (first + n)))
    }

    fn field(&self, record: Record, n: usize) -> Option<usize> {
        self.u32_at(record.fields + 4 * n)
    }

    /// A record ends with its kind, two more bytes, and the number of its data.
    fn kind(&self, record: Record) -> Option<u8> {
        self.table.bytes.get(record.fields + self.layout.record_bytes - 4).copied()
    }

    fn listed_table(&self, record: Record, n: usize) -> Option<usize> {
        (n < self.field(record, TABLE_COUNT)?).then_some(())?;
        self.u32_at(record.fields + self.layout.record_bytes + 4 * n)
    }

    fn tree_address(&self, record: Record) -> Option<u64> {
        let (Layout { record_bytes, tree, .. }, table) = (self.layout, &self.table);
        let lists = record.fields + record_bytes;
        (*tree < usize::from(*table.bytes.get(lists - 1)?)).then_some(())?;
        let data = (lists + 4 * self.field(record, TABLE_COUNT)?).next_multiple_of(table.width);
        let address = table.number_at(data + table.width * tree, table.width)?;
        let none = if table.width == 8 { 0 } else { u32::MAX.into() };
        (address != none).then(|| self.data_base.wrapping_add(address))
    }

    /// The callee's name and kind, and an address whose line is that of the call.
    fn inlined_call(&self, record: Record, n: usize) -> Option<(&str, u8, Option<u64>)> {
        let (InlinedCall { bytes, kind, name, parent_address }, (start, trees)) =
            (&self.layout.call, &self.trees);
        let tree = trees.get(self.tree_address(record)?.checked_sub(*start)? as usize..)?;
        let call = tree.get(n * bytes..)?.get(..*bytes)?;
        let u32_at = |at: usize| bytemuck::pod_read_unaligned::<u32>(&call[at..at + 4]);
        let parent = record.entry.checked_add(u32_at(*parent_address).into())?;
        (self.table.entry(self.table.function_at(parent)?)? == record.entry).then_some(())?;
        Some((self.name(u32_at(*name) as usize)?, call[*kind], Some(parent)))
    }

    fn name(&self, offset: usize) -> Option<&str> {
        self.text(self.table.names.checked_add(offset)?)
    }

    fn text(&self, offset: usize) -> Option<&str> {
        c_string(self.bytes_at(offset, MAX_TEXT_BYTES)?)
    }

    fn bytes_at(&self, offset: usize, most: usize) -> Option<&[u8]> {
        self.table.bytes.get(offset..)?.chunks(most).next()
    }

    fn file(&self, record: Record, number: u32) -> Option<&str> {
        let list = match self.layout.parts {
            Some(_) => self.part(0)? + 4 * self.field(record, UNIT)?,
            // In the first format the list's offset follows the index.
            None => self.u32_at(self.table.index + 8 * (2 * self.table.count + 1))?,
        };
        self.text(self.part(1)? + self.u32_at(list + 4 * number as usize)?)
    }

    /// A table of values is a series of pairs: a change of the value, and for how many bytes of
    /// code the result holds. A value starts at -1, which stands for none.
    fn value(&self, record: Record, table: usize, address: u64) -> Option<u32> {
        (table != 0).then_some(())?;
        let mut pairs = gimli::EndianSlice::new(
            self.bytes_at(self.part(2)? + table, MAX_VALUE_BYTES)?,
            gimli::LittleEndian,
        );
        let mut next = || gimli::leb128::read::unsigned(&mut pairs).ok();
        let (mut value, mut end) = (-1i64, record.entry);
        while end <= address {
            let change = next().filter(|&change| change != 0 || end == record.entry)?;
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.checked_add(next()?.checked_mul(self.table.quantum())?)?;
        }
        value.try_into().ok()
    }
}
