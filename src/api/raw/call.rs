//! Calls from SQL that pgrx's conversions do not cover: records, triggers and arguments of any type.

use crate::ddl;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Parameter;
use crate::pg::ffi::layout::{self, Cell};
use crate::pg::ffi::list;
use crate::pg::relation::trigger::Firing;
use crate::rows::hash::{self, KeyColumn};
use pgrx::pg_sys::{self, Datum, NodeTag};

#[derive(Clone, Copy)]
pub struct Call(pg_sys::FunctionCallInfo);

impl From<pg_sys::FunctionCallInfo> for Call {
    /// Takes the argument that pgrx passes to a function that asks for it.
    fn from(info: pg_sys::FunctionCallInfo) -> Self {
        Self(info)
    }
}

/// The value of a function with `OUT` parameters.
pub struct Record(Datum);

pgrx::impl_sql_translatable!(Record, "record");

// SAFETY: a record is made for the call that returns it.
unsafe impl pgrx::callconv::BoxRet for Record {
    unsafe fn box_into<'a>(self, call: &mut pgrx::callconv::FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: as above.
        unsafe { call.return_raw_datum(self.0) }
    }
}

impl Call {
    pub fn record(self, fields: &[&dyn Parameter]) -> Result<Record> {
        let (types, cells): (Vec<_>, Vec<Cell>) = fields.iter().map(|field| field.typed()).unzip();
        let mut descriptor = std::ptr::null_mut();
        // SAFETY: the call is running, and the fields are checked against its result type.
        unsafe {
            pg_sys::get_call_result_type(self.0, std::ptr::null_mut(), &mut descriptor);
            let layout = layout::Layout(descriptor);
            if descriptor.is_null() || !(0..layout.width()).map(|index| layout.attribute(index).atttypid).eq(types) {
                return Err(Error::internal("the library does not match the installed SQL"));
            }
            let (mut values, mut nulls) = layout::split(cells);
            let tuple =
                pg_sys::heap_form_tuple(pg_sys::BlessTupleDesc(descriptor), values.as_mut_ptr(), nulls.as_mut_ptr());
            Ok(Record(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)))
        }
    }

    pub fn trigger<'a>(self) -> Result<Firing<'a>> {
        // SAFETY: the call is running, and its context is null or a node.
        unsafe { list::cast((*self.0).context, NodeTag::T_TriggerData) }
            .map(Firing)
            .ok_or_else(|| Error::internal("not called as a trigger"))
    }

    pub fn event_trigger<'a>(self) -> Result<ddl::Command<'a>> {
        // SAFETY: the call is running, and its context is null or a node.
        let data = unsafe { list::cast((*self.0).context, NodeTag::T_EventTriggerData) };
        data.map(ddl::Command).ok_or_else(|| Error::internal("not called as an event trigger"))
    }

    pub fn is_sql_drop(self) -> bool {
        // SAFETY: an event's name is a C string.
        self.event_trigger().is_ok_and(|command| unsafe { std::ffi::CStr::from_ptr(command.0.event) } == c"sql_drop")
    }

    pub fn hash_of_arguments(self) -> i32 {
        // SAFETY: each argument comes with its own type.
        unsafe { hash::of_key(self.arguments()) }
    }

    pub fn image_of_arguments(self) -> Vec<u8> {
        // SAFETY: each argument comes with its own type.
        unsafe { hash::image_of_key(self.arguments()) }
    }

    fn arguments(self) -> impl Iterator<Item = (KeyColumn, Cell)> {
        // SAFETY: the call is running. Its types are looked up once, and kept with its function's state.
        unsafe {
            let (function, count) = (&mut *(*self.0).flinfo, (*self.0).nargs as usize);
            if function.fn_extra.is_null() {
                let call = list::cast::<pg_sys::FuncExpr>(function.fn_expr, NodeTag::T_FuncExpr);
                let arguments = call.map(|call| list::pointers::<pg_sys::Node>(call.args)).unwrap_or_default();
                assert_eq!(arguments.len(), count, "the types of the arguments are not known");
                let columns =
                    pg_sys::MemoryContextAlloc(function.fn_mcxt, count * size_of::<KeyColumn>()).cast::<KeyColumn>();
                for (index, argument) in arguments.into_iter().enumerate() {
                    columns
                        .add(index)
                        .write(KeyColumn::new(pg_sys::exprType(argument), pg_sys::exprCollation(argument)));
                }
                function.fn_extra = columns.cast();
            }
            let columns = std::slice::from_raw_parts(function.fn_extra.cast::<KeyColumn>(), count).iter().copied();
            columns
                .zip((*self.0).args.as_slice(count).iter().map(|argument| (!argument.isnull).then_some(argument.value)))
        }
    }
}
