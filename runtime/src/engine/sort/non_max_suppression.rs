//! Non-maximum suppression (NMS): choosing among overlapping boxes.

use crate::Element;
use crate::engine::array::elements;
use crate::engine::memory::Scratch;
use crate::engine::{
    Array, DType, Error, ErrorKind, Out, Result, Site, argsort, array, vectorized,
};
use ndarray::NdFloat;

/// How many kept boxes a candidate is compared with at once: one vector of the widest kind.
const LANES: usize = 16;

/// The ids of at most `max_count` of `boxes`, best score first, leaving out each whose
/// intersection over union with a better one that was kept is above `iou`.
///
/// A box is two opposite corners. As in TensorFlow, one whose score is NaN or minus infinity is
/// never kept, and one without area overlaps nothing.
pub fn non_max_suppression<T: Element + NdFloat, Score: Element + NdFloat>(
    boxes: &Array<'_>,
    scores: &Array<'_>,
    max_count: i64,
    iou: f64,
    site: &Site,
) -> Result<Array<'static>> {
    let len = scores.layout().len();
    assert_eq!(boxes.shape(), [len, 4]);
    if max_count < 0 {
        let message = format!("got the count {max_count}, but `max_count` cannot be negative");
        return Err(Error::at(site, ErrorKind::Value, message));
    }
    if !(0.0..=1.0).contains(&iou) {
        let message = format!("got the threshold {iou}, but `iou` must be from 0 to 1");
        return Err(Error::at(site, ErrorKind::Value, message));
    }
    let (boxes, scores) = (boxes.row_major(site)?, scores.row_major(site)?);
    let ranked =
        argsort::<Score>(&scores, 0, true, Out::temporary(DType::I64, &[len as i64], site)?, site)?;
    let mut ranked = elements::<i64>(&ranked);
    let score = |id: &i64| elements::<Score>(&scores)[*id as usize];
    ranked = &ranked[ranked.partition_point(|id| score(id).is_nan())..];
    ranked = &ranked[..ranked.partition_point(|id| score(id) > Score::neg_infinity())];
    let most = max_count.min(ranked.len() as i64) as usize;
    let iou = T::from(iou).expect("a float");
    let kept = select_greedily(elements::<T>(&boxes).as_chunks().0, ranked, most, iou, site)?;
    let out = Out::result(DType::I64, &[kept.len() as i64], site)?;
    Ok(array::copy(&Array::from_slice(&kept, &[kept.len()]), out))
}

/// One box in each lane: their tops, lefts, bottoms, rights and areas. Unused lanes have no area.
type BoxGroup<T> = [[T; LANES]; 5];

fn select_greedily<T: Element + NdFloat>(
    boxes: &[[T; 4]],
    ranked: &[i64],
    most: usize,
    iou: T,
    site: &Site,
) -> Result<Scratch<i64>> {
    let mut kept = Scratch::with_capacity(most, site)?;
    let mut groups = Scratch::<BoxGroup<T>>::with_capacity(most.div_ceil(LANES), site)?;
    for &id in ranked {
        if kept.len() == most {
            break;
        }
        let [y0, x0, y1, x1] = boxes[id as usize];
        let (top, left, bottom, right) = (min(y0, y1), min(x0, x1), max(y0, y1), max(x0, x1));
        let candidate = [top, left, bottom, right, (bottom - top) * (right - left)];
        let suppressed = vectorized(
            #[inline(always)]
            |_| overlaps(&groups, candidate, iou),
        );
        if !suppressed {
            let (group, lane) = (kept.len() / LANES, kept.len() % LANES);
            if lane == 0 {
                groups.push([[T::zero(); LANES]; 5]);
            }
            groups[group].iter_mut().zip(candidate).for_each(|(field, value)| field[lane] = value);
            kept.push(id);
        }
    }
    Ok(kept)
}

#[inline(always)]
fn overlaps<T: NdFloat>(
    groups: &[BoxGroup<T>],
    [top, left, bottom, right, area]: [T; 5],
    iou: T,
) -> bool {
    for [tops, lefts, bottoms, rights, areas] in groups {
        let mut any = false;
        for i in 0..LANES {
            let height = max(min(bottom, bottoms[i]) - max(top, tops[i]), T::zero());
            let width = max(min(right, rights[i]) - max(left, lefts[i]), T::zero());
            let shared = height * width;
            // Without area the quotient is 0 or NaN, and neither is above the threshold.
            any |= shared / (area + areas[i] - shared) > iou;
        }
        if any {
            return true;
        }
    }
    false
}

/// This is one instruction on x86. The standard `min` takes several, because it ignores NaN.
#[inline(always)]
fn min<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
fn max<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
