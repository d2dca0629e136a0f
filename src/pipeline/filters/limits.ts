import type { Admission } from '../../limits/limits.js';
import type { FilterFactory } from '../filter.js';

export const limitsFilter: FilterFactory = ({ route, call, identity, info, downstream }) => {
  let admission: Admission | undefined;
  let isFinished = false;
  return {
    async onAdmit() {
      admission = await route.agent.limits.admit(call.method, identity.caller, info.address);
      if (admission.headers) downstream.addHeaders(admission.headers);
      if (!isFinished) return;
      // An earlier filter refused the call while the store was being asked.
      admission.release();
      admission.refund?.();
    },
    onFinish(_requestSent, wasAdmitted) {
      isFinished = true;
      admission?.release();
      if (!wasAdmitted) admission?.refund?.();
    },
  };
};
