<mujoco model="panda-push">
  <include file="panda.xml"/>
  <include file="push.xml"/>
</mujoco>
