// The plot of the top suggestion's precision in the user's earlier decisions, against the confidence threshold.

const PLOT_AREA = { left: 46, right: 266, top: 8, bottom: 126 };
const PLOT_TICKS = [0, 0.25, 0.5, 0.75, 1];
/** One for each whole percent that enough earlier decisions reach, by descending threshold. */
const { precisionEstimates } = pageData;

/** Return the x coordinate of a confidence from 0 to 1. */
function toPlotX(confidence) {
  return PLOT_AREA.left + confidence * (PLOT_AREA.right - PLOT_AREA.left);
}

/** Return the y coordinate of a precision from 0 to 1. */
function toPlotY(precision) {
  return PLOT_AREA.bottom - precision * (PLOT_AREA.bottom - PLOT_AREA.top);
}

/** Return the SVG points for the property `key` of each estimate. */
function getPlotPoints(key) {
  return precisionEstimates.map((estimate) => `${toPlotX(estimate.threshold / 100)},${toPlotY(estimate[key])}`);
}

/** Return a new SVG element. */
function createSvgElement(tagName, attributes, text) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return setChildren(element, text);
}

/** Render the precision and its interval, and mark `activeEstimate` if it is defined. */
function renderPlot(activeEstimate) {
  const { left, right, top, bottom } = PLOT_AREA;
  const intervalPoints = [...getPlotPoints("lowerBound"), ...getPlotPoints("upperBound").reverse()];
  const { threshold, precision } = activeEstimate ?? {};
  setChildren(
    getElement("plot"),
    PLOT_TICKS.flatMap((tick) => [
      createSvgElement("path", { class: "grid", d: `M${left},${toPlotY(tick)}H${right}` }),
      createSvgElement("text", { class: "tick", x: left - 4, y: toPlotY(tick) + 3 }, formatPercent(tick)),
      createSvgElement("text", { x: toPlotX(tick), y: bottom + 14 }, formatPercent(tick)),
    ]),
    createSvgElement("text", { x: toPlotX(0.5), y: bottom + 30 }, "Minimum confidence"),
    createSvgElement("text", { transform: `translate(9,${(top + bottom) / 2}) rotate(-90)` }, "Precision"),
    createSvgElement("polygon", { points: intervalPoints.join(" ") }),
    createSvgElement("polyline", { points: getPlotPoints("precision").join(" ") }),
    activeEstimate && createSvgElement("circle", { cx: toPlotX(threshold / 100), cy: toPlotY(precision), r: 4.5 }),
  );
}

/** Return the threshold under the pointer, in whole percents. */
function getThresholdAtPointer({ clientX, clientY }) {
  const { x } = new DOMPoint(clientX, clientY).matrixTransform(getElement("plot").getScreenCTM().inverse());
  return Math.round((100 * (x - PLOT_AREA.left)) / (PLOT_AREA.right - PLOT_AREA.left));
}
