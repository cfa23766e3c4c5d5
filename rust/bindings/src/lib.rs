//! `matchdown._core`: converts arguments, releases the GIL and maps errors.
//!
//! The Python layer validates every argument, and passes pixels as flat arrays of unsigned integers.

#[cfg(target_os = "linux")]
mod allocator;
mod analysis;
mod arguments;
mod call;
mod chunks;
mod maps;
mod metrics;
mod region_map;
mod resample;
mod rules;
mod targets;

use pyo3::prelude::*;

#[pymodule(name = "_core")]
fn init_module(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    arguments::register(module)?;
    rules::register(module)?;
    call::register(module)?;
    maps::register(module)?;
    region_map::register(module)?;
    analysis::register(&add_submodule(module, "analysis")?)?;
    resample::register(&add_submodule(module, "resample")?)?;
    chunks::register(&add_submodule(module, "chunks")?)?;
    metrics::register(&add_submodule(module, "metrics")?)?;
    targets::register(&add_submodule(module, "targets")?)
}

/// Adds a submodule and registers it in `sys.modules`, so that importing and pickling by its full name work.
fn add_submodule<'py>(parent: &Bound<'py, PyModule>, name: &str) -> PyResult<Bound<'py, PyModule>> {
    let full_name = format!("matchdown._core.{name}");
    let module = PyModule::new(parent.py(), &full_name)?;
    parent.py().import("sys")?.getattr("modules")?.set_item(full_name, &module)?;
    parent.setattr(name, &module)?;
    Ok(module)
}
