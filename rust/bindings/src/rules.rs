//! The `Rules` class: the validated options of a call, converted for the core.

use matchdown_core::base::memory::FallibleVec;
use matchdown_core::base::pixel::Encoding;
use matchdown_core::rules::{self, Preserve};
use pyo3::prelude::*;
use pyo3::types::PyMapping;

use crate::call::to_py_error;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Rules>()
}

#[pyclass(frozen, module = "matchdown._core")]
pub struct Rules(pub rules::Rules);

#[pymethods]
impl Rules {
    /// `dtype` is the kind and the item size of the labels' `NumPy` dtype. `options` maps the names of the
    /// core's options to their values, with labels as bit patterns.
    #[new]
    fn new(dtype: (char, usize), options: &Bound<'_, PyMapping>) -> PyResult<Self> {
        let encoding = match dtype {
            ('i', item_size) => Encoding::signed(item_size),
            ('f', item_size) => Encoding::float(item_size),
            _ => Encoding::UNSIGNED,
        };
        let ignore = &options.get_item("ignore")?;
        Ok(Self(rules::Rules {
            encoding,
            background: collect_sorted_distinct([&options.get_item("background")?, ignore])?,
            ignore: collect_sorted_distinct([ignore])?,
            ranks: collect_sorted_distinct([&options.get_item("ranks")?])?,
            default_rank: options.get_item("default_rank")?.extract()?,
            large_first: options.get_item("large_first")?.extract()?,
            whole_labels: options.get_item("regions")?.eq("labels")?,
            connectivity: options.get_item("connectivity")?.extract()?,
            min_area: options.get_item("min_area")?.extract()?,
            kappa: options.get_item("kappa")?.extract()?,
            even_ties: options.get_item("ties")?.eq("even")?,
            max_changed: options.get_item("max_changed")?.extract()?,
            intact: options.get_item("intact")?.extract()?,
            repair: options.get_item("repair")?.extract()?,
            preserve: match options.get_item("preserve")?.extract()? {
                "area" => Preserve::Area,
                "auto" => Preserve::Auto,
                _ => Preserve::Regions,
            },
        }))
    }
}

/// Returns the sorted distinct items of `iterables`. `PyO3`'s conversion to `Vec` aborts if allocation fails.
fn collect_sorted_distinct<'a, 'py: 'a, T: FromPyObjectOwned<'py> + Ord>(
    iterables: impl IntoIterator<Item = &'a Bound<'py, PyAny>>,
) -> PyResult<Vec<T>> {
    let mut items = Vec::new();
    for iterable in iterables {
        for item in iterable.try_iter()? {
            items.try_push(item?.extract().map_err(Into::into)?).map_err(|error| to_py_error(&error))?;
        }
    }
    items.sort_unstable();
    items.dedup();
    Ok(items)
}
