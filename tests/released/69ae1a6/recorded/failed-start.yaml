exit: 1
log: {time: <time>, level: error, message: <text>}
