//! Tensors serialise as ndarray's `ArrayD` does.

use crate::{Element, Shape, Tensor};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

impl<T: Element + Serialize, S: Shape> Serialize for Tensor<T, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        self.view().into_dyn().serialize(serializer)
    }
}

/// Fails if the rank, or a static size, is not that of the data.
impl<'de, T: Element + Deserialize<'de>, S: Shape> Deserialize<'de> for Tensor<T, S> {
    fn deserialize<R: Deserializer<'de>>(deserializer: R) -> Result<Self, R::Error> {
        Self::try_from(ndarray::ArrayD::<T>::deserialize(deserializer)?).map_err(R::Error::custom)
    }
}
