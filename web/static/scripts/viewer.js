// Adds keys and live updates to pages that are complete without them.

// This comes first, as it must see the page as it was sent.
import "./patch.js";

import "./clicks.js";
import "./copy.js";
import "./forms.js";
import "./keys.js";
import "./live.js";
import "./maths.js";
import "./ticks.js";
