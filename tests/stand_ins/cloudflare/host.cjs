// What is simpler to find from CommonJS.

// Only a distribution's own build of node looks where that distribution puts modules.
module.paths.push("/usr/share/nodejs", "/usr/lib/node_modules");

exports.here = __dirname;
exports.ws = require("ws");
