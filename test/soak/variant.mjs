// Other builds of the library: with fault points, or broken on purpose.
import fs from 'node:fs';

import { beside, run } from './tools.mjs';

const TREE = beside('../..');

/** Each is a file, a text that it has once, and what to put in its place. */
export const BREAKS = {
  flush: ['src/log/fence.c', 'XLogFlush(rows_commit_lsn);', ''],
  standby: ['src/log/fence.c', 'safe = Min(safe, WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH]);', ''],
  cursor: ['src/delivery/progress.c', 'spans_add(&positions, position, position + 1);', '(void) position;'],
  handover: ['src/delivery/delivery.c', 'sink->status.must_save || assign_can_release(sink) ||', 'sink->status.must_save ||'],
  order: ['src/delivery/window.c', 'dlist_push_tail(&delivery->queue->waiting', 'dlist_push_head(&delivery->queue->waiting'],
  sql_receipts: ['src/worker/sink_work.c', 'table_write_row(catalog()->receipts,', 'if (false) table_write_row(catalog()->receipts,'],
  postgres_receipts: ['src/drivers/postgres/script.c', "((e ->> 'id')::uuid IN (TABLE fresh)) IS TRUE", 'true'],
  pull_receipts: ['src/drivers/pull/sink.c', 'hash_get_num_entries(sink->acknowledged) > 0', 'false'],
  source_commit: ['src/source/statements.c', "'synchronous_commit', 'on'", "'synchronous_commit', 'off'"],
  memory: ['src/delivery/window.c', 'pfree(delivery);', ''],
  compensation: ['src/saga/machine_step.c', 'state->phase == STEP_DONE || state->maybe_acted', 'state->phase == STEP_DONE'],
};

/** The file's text with the edit made. */
export function edited([file, text, replacement], tree = TREE) {
  const parts = fs.readFileSync(`${tree}/${file}`, 'utf8').split(text);
  if (parts.length !== 2) throw new Error(`${file} has "${text}" ${parts.length - 1} times, not once`);
  return parts.join(replacement);
}

/** Builds in a copy of the built tree, so only the files that differ are compiled. */
export async function buildVariant(directory, edits, faultPoints) {
  const parts = ['Makefile', 'saga_outbox.control', 'src'];
  fs.mkdirSync(directory);
  await run('cp', ['--archive', ...parts, directory], { cwd: TREE });
  edits.forEach((edit) => fs.writeFileSync(`${directory}/${edit[0]}`, edited(edit, directory)));
  if (faultPoints) {
    const files = await run('grep', ['-rl', '--include=*.c', 'FAULT_POINT', 'src'], { cwd: directory });
    await run('touch', files.split('\n'), { cwd: directory });
  }
  const COPT = `${process.env.COPT ?? ''} ${faultPoints ? '-O1 -DFAULT_POINTS' : ''}`;
  await run('make', ['--silent', '-j2', 'saga_outbox.so'], { cwd: directory, env: { ...process.env, COPT } });
  return directory;
}
