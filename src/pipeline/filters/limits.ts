import type { Admission } from '../../limits/limits.js';
import type { FilterFactory } from '../filter.js';

export const limitsFilter: FilterFactory = ({ route, call, identity, info, downstream }) => {
  let admission: Admission | undefined;
  return {
    async onAdmit() {
      admission = await route.agent.limits.admit(call.method, identity.caller, info.address);
      if (admission.headers) downstream.addHeaders(admission.headers);
    },
    onFinish(_requestSent, wasAdmitted) {
      admission?.release();
      if (!wasAdmitted) admission?.refund?.();
    },
  };
};
