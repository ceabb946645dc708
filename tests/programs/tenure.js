// Work for any SpiderMonkey: from a half to an eighth of each nursery survives, for a while.

let kept = [];
for (let round = 0; round < 60; round++) {
    for (let i = 0; i < 200000; i++) {
        const object = { i, next: null };
        if (i % (2 + (round % 7)) === 0) kept.push(object);
    }
    if (round % 20 === 19) kept = [];
}
