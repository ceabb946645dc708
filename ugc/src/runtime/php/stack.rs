//! PHP's stacks: a list of `zend_execute_data`, each with its function and its current opcode.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::{
    functions,
    offsets::{class_entry, execute_data, function, op, string, thread_entry},
};
use crate::{
    binary::Binary,
    code::locate::{self, Found},
    probe::stack::{Author, Part, Parts, Symbolizer, Var, Walk, Walker, dump::field, thread},
    record::Frame,
};

/// `ZEND_INTERNAL_FUNCTION`, a type of function, and `IS_OBJECT`, a type of `zval`.
const BUILT_IN: u32 = 1;
const OBJECT: u32 = 8;
/// PHP's own name for code outside any function.
const TOP_LEVEL: &str = "{main}";

struct PhpSymbolizer;

pub fn walker(binary: &Binary, is_thread_safe: bool) -> Result<Walker> {
    /// Where `filename` may lie in a `zend_op_array`.
    const FILENAME: Range<u64> = 64..256;
    // This accessor leads through both offsets that change between releases, and checks the others.
    let accessor = functions::executed_filename(binary)?;
    let read = accessor.decode()?.offsets_read();
    ensure!(
        [execute_data::FUNC, execute_data::PREV_EXECUTE_DATA]
            .iter()
            .all(|&it| read.contains(&it.into())),
        "its frames are not as ugc expects"
    );
    let file =
        only_in(&read, FILENAME).with_context(|| format!("{accessor} reads no one file"))? as u32;
    let mut walk = Walk::new(locate::abi(binary));
    let next = top_frame(&mut walk, binary, &accessor, is_thread_safe)?;
    let [last_class, last_file] = [(); 2].map(|()| walk.var(0));
    let program = walk.each_frame(|walk| {
        walk.finish_if(next.equals(0));
        let frame = walk.read_fields(next, &[execute_data::PREV_EXECUTE_DATA]);
        walk.set(next, frame.word(execute_data::PREV_EXECUTE_DATA));
        walk.frame(|walk, hidden| {
            // A frame with no function is a dummy, unless it stands for the generators that have
            // delegated to this one. Those are unknown.
            walk.when(frame.word(execute_data::FUNC).equals(0), |walk| {
                walk.require(frame.byte(execute_data::THIS_TYPE).differs_from(OBJECT));
                walk.leave(hidden);
            });
            let function = walk.read_fields(frame.word(execute_data::FUNC), &[file]);
            let (name, class) =
                (function.word(function::FUNCTION_NAME), function.word(function::SCOPE));
            let built_in = |walk: &mut Walk| {
                // A built-in without a name, such as the first frame of a fiber, is hidden.
                walk.leave_if(name.equals(0), hidden);
                walk.note(Part::Position, -1);
            };
            walk.either(function.byte(function::TYPE).equals(BUILT_IN), built_in, |walk| {
                let file = function.word(file);
                walk.when_changed(last_file, file, |walk| copy_string(walk, Part::File, file));
                let line = walk.read(frame.word(execute_data::OPLINE) + op::LINENO, 4).field(0, 4);
                walk.note(Part::Position, line);
            });
            walk.either(
                name.equals(0),
                |walk| walk.note(Part::Function, 0),
                |walk| copy_string(walk, Part::Function, name),
            );
            let none = |walk: &mut Walk| {
                walk.set(last_class, 0);
                walk.note(Part::Class, 0);
            };
            walk.either(class.equals(0), none, |walk| {
                walk.when_changed(last_class, class, |walk| {
                    let name = walk.word(class + class_entry::NAME);
                    copy_string(walk, Part::Class, name);
                });
            });
        });
    })?;
    Ok(Walker::new(program, PhpSymbolizer))
}

/// Reads `EG(current_execute_data)`. The only other field of those globals that `accessor` reads, a
/// name that overrides the file's, lies far behind it.
fn top_frame(
    walk: &mut Walk,
    binary: &Binary,
    accessor: &Found,
    is_thread_safe: bool,
) -> Result<Var> {
    const CURRENT_EXECUTE_DATA: Range<u64> = 256..1024;
    let (read, globals) = (accessor.decode()?.offsets_read(), accessor.globals()?);
    let lowest = read.iter().filter(|it| globals.contains(it)).min();
    if let Some(&frame) = lowest.filter(|_| !is_thread_safe) {
        return Ok(walk.global(frame));
    }
    let unknown = || format!("{accessor} does not show where the frame is");
    let field = only_in(&read, CURRENT_EXECUTE_DATA).with_context(unknown)?;
    // A library reaches its exported variables through the GOT.
    let name = if is_thread_safe { "executor_globals_offset" } else { "executor_globals" };
    let exported = binary.symbol(name).ok().map(|symbol| symbol.address);
    let variable = exported.or(globals.first().copied()).with_context(unknown)?;
    if !is_thread_safe {
        return Ok(walk.global(variable.wrapping_add(field)));
    }
    let own = thread::own(walk, binary)?;
    let entry = thread::local(walk, binary, |walk, entry| {
        let id = walk.word(entry + thread_entry::THREAD_ID);
        walk.require(id.equals(own.clone()));
    })?;
    let offset = walk.global(variable);
    Ok(walk.word(entry + offset + field))
}

/// The one of `offsets` that lies in `range`.
fn only_in(offsets: &[u64], range: Range<u64>) -> Option<u64> {
    let mut inside = offsets.iter().copied().filter(|it| range.contains(it));
    let first = inside.next()?;
    inside.all(|other| other == first).then_some(first)
}

fn copy_string(walk: &mut Walk, part: Part, string: Var) {
    walk.copy_object(part, string, string::VAL, |head| head.word(string::LEN) + string::VAL);
}

/// `Some(None)` if the walk has noted that there is no such string.
fn string(parts: &Parts, part: Part) -> Option<Option<String>> {
    let string = parts.bytes(part)?;
    let Some(length) = field(string, string::LEN) else { return Some(None) };
    let text = string.get(string::VAL as usize..)?.get(..length)?;
    // The name of an anonymous class goes on after a NUL, and PHP prints it only up to there.
    Some(text.split(|&byte| byte == 0).next().map(|text| String::from_utf8_lossy(text).into()))
}

impl Symbolizer for PhpSymbolizer {
    fn frames(&self, parts: &Parts) -> Option<Vec<Frame>> {
        let function = match (string(parts, Part::Class)?, string(parts, Part::Function)?) {
            (_, None) => TOP_LEVEL.into(),
            (Some(class), Some(name)) => format!("{class}::{name}"),
            (None, Some(name)) => name,
        };
        let line = u32::try_from(parts.number(Part::Position)?).ok();
        let file = line.and_then(|_| string(parts, Part::File)?);
        // The opcode that handles an exception is on line 0.
        Some(vec![Frame { function, file, line: line.filter(|&line| line != 0) }])
    }

    fn author(&self, frame: &Frame) -> Author {
        match (&frame.file, frame.line) {
            (None, None) => Author::Collector,
            (Some(file), _) if file.contains("/vendor/") => Author::Package,
            _ => Author::Program,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_memory_is_named_without_a_panic() {
        crate::testing::assert_survives_any_parts(&PhpSymbolizer);
    }
}
